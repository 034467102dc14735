#include "images/building/recipe.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/config/table_reader.hpp"
#include "common/config/values.hpp"
#include "common/model/image.hpp"
#include "common/model/size.hpp"
#include "common/model/text.hpp"

namespace sublet::images {
namespace {

namespace fs = std::filesystem;

std::string default_name(const Recipe& recipe) {
  const Release& release = recipe.release;
  return recipe.distribution->name +
         (release.number.empty() ? "-" + release.code_name : release.number);
}

// As Windows saves it, a script would not run.
std::string as_unix_text(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::string result;
  for (std::string_view line : split(trim(text), '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    result.append(line).append("\n");
  }
  return result;
}

// TableReader would split a single script at its commas.
void make_list_of_post(toml::table& table) {
  for (const auto& [key, node] : table) {
    if (lower_case(key.str()) != "post" || !node.is_string()) continue;
    table.insert_or_assign(toml::key(key), toml::array{node.as_string()->get()});
    return;
  }
}

class RecipeReader {
 public:
  RecipeReader(const toml::table& table, const os::Path& file)
      : reader_(table, file), folder_(fs::absolute(file).parent_path()) {}

  Recipe read(const os::Path& file) {
    read_system();
    recipe_.registration.name = recipe_.base.empty() ? default_name(recipe_) : file.stem().string();
    read_registration();
    reader_.each_table("files", [this](config::TableReader& table) { read_file_table(table); });
    reader_.each_item("post_scripts", [this](const std::string& path) {
      recipe_.scripts.push_back({path, as_unix_text(os::read_file(existing(path)))});
    });
    int count = 0;
    reader_.each_item("post", [&](const std::string& text) {
      recipe_.scripts.push_back({fmt::format("post {}", ++count), as_unix_text(text)});
    });
    reader_.forbid_the_rest();
    return std::move(recipe_);
  }

 private:
  os::Path existing(const std::string& name) const {
    const char* home = std::getenv("HOME");
    const os::Path path = name.starts_with("~/") && home != nullptr
                              ? home / os::Path(name.substr(2))
                              : folder_ / name;
    if (name.empty()) fail("it is empty");
    if (::access(path.c_str(), R_OK) != 0) os::fail_errno("cannot read {}", path.string());
    return path.lexically_normal();
  }

  // An address, or a directory on this machine.
  std::string address(const std::string& text) const {
    std::string result =
        text.find("://") != std::string::npos ? text : "file://" + existing(text).string();
    if (words(result).size() != 1) fail("'{}' has a space in it; write %20", printable(result));
    return result;
  }

  std::string repository(const std::string& text) const {
    if (!recipe_.distribution->uses_apt) return address(text);
    if (!text.starts_with("deb ") || text.find('\n') != std::string::npos)
      fail("write a line of sources.list, as in \"deb http://example.org/debian trixie main\"");
    return text;
  }

  void read_system() {
    reader_.text("base", [this](const std::string& path) { recipe_.base = existing(path); });
    if (!recipe_.base.empty()) {
      for (const char* key : {"distribution", "release", "packages", "mirror", "repositories",
                              "keys", "check_signatures"})
        reader_.forbid(key, "it does not go with `base`; install packages under `post`");
      return;
    }
    reader_.text("distribution", [this](const std::string& name) {
      recipe_.distribution = &find_distribution(name);
    });
    if (recipe_.distribution == nullptr)
      reader_.refuse("say what to build, as in: distribution = \"debian\"");
    reader_.text("release", [this](const std::string& text) {
      recipe_.release = find_release(*recipe_.distribution, text);
    });
    if (recipe_.release.number.empty() && recipe_.release.code_name.empty())
      reader_.refuse("say which release, as in: release = 13");
    read_sources();
  }

  void read_sources() {
    reader_.each_item("packages", [this](const std::string& names) {
      for (const std::string_view name : words(names))
        recipe_.packages.push_back(checked_package(std::string(name)));
    });
    reader_.text("mirror", [this](const std::string& text) {
      if (recipe_.distribution->mirror.empty()) fail("list the addresses under `repositories`");
      recipe_.mirror = address(text);
    });
    reader_.each_item("repositories", [this](const std::string& text) {
      recipe_.repositories.push_back(repository(text));
    });
    reader_.each_item("keys",
                      [this](const std::string& path) { recipe_.keys.push_back(existing(path)); });
    reader_.text("check_signatures", [this](const std::string& text) {
      if (recipe_.distribution->uses_apt) fail("apt takes [trusted=yes] in a repository's line");
      recipe_.checks_signatures = config::parse_flag(text);
    });
  }

  void read_registration() {
    Registration& entry = recipe_.registration;
    reader_.text("name",
                 [&](const std::string& name) { entry.name = parse_image_name(name).text(); });
    reader_.text("description", [&](const std::string& text) { entry.description = text; });
    reader_.each_item("properties", [&](const std::string& word) {
      if (!is_plain_name(word))
        fail("'{}' is not a property; use letters, digits, '.', '_' and '-'", printable(word));
      entry.properties.push_back(word);
    });
    reader_.each_item("users", [&](const std::string& user) { entry.users.push_back(user); });
    reader_.each_item("groups", [&](const std::string& group) { entry.groups.push_back(group); });
  }

  void read_file_table(config::TableReader& table) {
    Recipe::File file;
    table.text("from", [&](const std::string& path) { file.from = existing(path); });
    table.text("text", [&](const std::string& text) { file.text = as_unix_text(text); });
    table.text("to", [&](const std::string& path) {
      if (!path.starts_with('/')) fail("it is a path in the image, and starts with '/'");
      file.to = path;
    });
    table.forbid_the_rest();
    if (file.to.empty() || file.from.empty() == file.text.empty())
      table.refuse("each [[files]] needs `to`, and either `from` or `text`");
    if (!file.to.has_filename() && !is_directory(file.from)) {
      if (file.from.empty()) table.refuse("`to` must end in the file's name");
      file.to /= file.from.filename();
    }
    recipe_.files.push_back(std::move(file));
  }

  config::TableReader reader_;
  os::Path folder_;
  Recipe recipe_;
};

// "debian:13", or "debian13" as the image will be called.
Recipe plain_recipe(std::string_view text) {
  const std::size_t end = std::min(text.find_first_of(":-0123456789"), text.size());
  Recipe recipe{.distribution = &find_distribution(text.substr(0, end))};
  if (end == text.size()) fail("say which release of {}, as in debian:13", printable(text));
  const bool has_separator = text[end] == ':' || text[end] == '-';
  recipe.release = find_release(*recipe.distribution, text.substr(end + (has_separator ? 1 : 0)));
  recipe.registration.name = default_name(recipe);
  return recipe;
}

}  // namespace

Recipe find_recipe(const std::string& argument) {
  const os::Path file = argument;
  if (!is_regular_file(file) && !file.has_parent_path() &&
      lower_case(file.extension().string()) != ".toml")
    return plain_recipe(argument);
  if (is_regular_file(file) && file_size(file) > mebibyte)
    fail("{0} is too large for a recipe; did you mean `sublet image import {0}`?", argument);
  toml::table table = config::parse_toml(os::read_file(file), file);
  make_list_of_post(table);
  return RecipeReader(table, file).read(file);
}

std::string checked_package(const std::string& name) {
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("+-._:=~/@*").find(letter) != std::string::npos;
  };
  const bool is_path_or_option = name.find_first_of("-./~") == 0;
  if (name.empty() || is_path_or_option || !std::ranges::all_of(name, is_allowed))
    fail("'{}' is not a package's name", printable(name));
  return name;
}

}  // namespace sublet::images
