#include "cli/sublet/clusters/people.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "cli/torque/text_file.hpp"
#include "common/model/text.hpp"
#include "common/os/file.hpp"

namespace sublet::cli {
namespace {

// With blanks for what spreadsheets put between and around their cells.
std::string without_punctuation(std::string_view line) {
  std::string plain(line);
  std::ranges::replace_if(plain, [](char c) { return c == ',' || c == ';' || c == '"'; }, ' ');
  return plain;
}

// The server checks the rest. Every key's data begins with the length of its type's name.
std::string key_in(std::span<const std::string_view> fields, const std::string& file, int line) {
  if (fields.size() >= 2 && fields[1].starts_with("AAAA"))
    return fmt::format("{} {}", lower_case(fields[0]), fields[1]);
  fail(
      "{}:{}: this is not a public SSH key, such as 'ssh-ed25519 AAAA...'; give the file that ends "
      "in .pub",
      file, line);
}

bool is_heading(std::span<const std::string_view> fields) {
  constexpr auto titles =
      std::to_array<std::string_view>({"name", "user", "username", "login", "member"});
  return fields.size() > 1 && std::ranges::count(titles, lower_case(fields[0])) > 0 &&
         std::ranges::none_of(fields,
                              [](std::string_view field) { return field.starts_with("AAAA"); });
}

}  // namespace

std::string read_text(const std::string& file) {
  const os::Fd input = file == "-" ? os::duplicate(STDIN_FILENO) : os::open_file(file, O_RDONLY);
  torque::Notes repairs;
  return torque::to_unix_text(torque::read_input(input.get(), file), file, repairs);
}

std::vector<std::string> keys_in(const std::string& file) {
  const std::string text = read_text(file);
  std::vector<std::string> keys;
  int number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    if (const auto fields = words(line); !fields.empty() && !fields[0].starts_with('#'))
      keys.push_back(key_in(fields, file, number));
  }
  if (keys.empty()) fail("{} holds no key", file);
  return keys;
}

std::vector<std::string> own_keys() {
  const char* home = std::getenv("HOME");
  std::vector<std::string> keys;
  std::error_code none;
  for (const os::Path& file :
       std::filesystem::directory_iterator(os::Path(home == nullptr ? "/" : home) / ".ssh", none)) {
    if (file.filename().native().starts_with("id_") && file.extension() == ".pub")
      std::ranges::move(keys_in(file), std::back_inserter(keys));
  }
  return keys;
}

std::vector<pb::Member> parse_members(std::string_view text, const std::string& file) {
  std::vector<pb::Member> members;
  int number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    const std::string plain = without_punctuation(line);
    const auto fields = words(plain);
    if (fields.empty() || fields[0].starts_with('#') || (members.empty() && is_heading(fields)))
      continue;
    if (fields.size() > 1 && fields[1].starts_with("AAAA"))
      fail("{}:{}: put the member's name before the key", file, number);
    pb::Member& member = members.emplace_back();
    member.set_name(std::string(fields[0]));
    if (fields.size() > 1) member.add_ssh_keys(key_in(std::span(fields).subspan(1), file, number));
  }
  if (members.empty()) fail("{} names no member; write one to a line, as NAME or NAME KEY", file);
  return members;
}

}  // namespace sublet::cli
