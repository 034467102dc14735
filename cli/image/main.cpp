// sublet-image carries out `sublet image build` and `sublet image import`, which a static program
// cannot. Its arguments are the verb, the operand, the directory, and the flags as NAME=VALUE.
#include <sys/utsname.h>

#include <algorithm>
#include <map>

#include "cli/image/delivery.hpp"
#include "cli/sublet/output.hpp"
#include "common/model/text.hpp"
#include "images/building/build.hpp"
#include "images/importing/import.hpp"
#include "images/making/progress.hpp"

namespace sublet::cli {
namespace {

class Flags {
 public:
  explicit Flags(std::span<const std::string> arguments) {
    for (const std::string& argument : arguments) {
      const std::size_t equals = argument.find('=');
      values_[argument.substr(0, equals)].push_back(argument.substr(equals + 1));
    }
  }

  bool has(const std::string& name) const { return values_.contains(name); }
  std::string text(const std::string& name, const std::string& otherwise = "") const {
    return has(name) ? values_.at(name).back() : otherwise;
  }
  // From every time that it was given, and between commas.
  std::vector<std::string> items(const std::string& name) const {
    std::vector<std::string> found;
    if (!has(name)) return found;
    for (const std::string& value : values_.at(name)) {
      for (const std::string_view item : split(value, ',')) found.emplace_back(trim(item));
    }
    if (std::ranges::count(found, "") > 0) fail("--{}: a name is missing", name);
    return found;
  }

 private:
  std::map<std::string, std::vector<std::string>> values_;
};

images::Registration amended(images::Registration registration, const Flags& flags) {
  registration.name = flags.text("name", registration.name);
  registration.description = flags.text("description", registration.description);
  for (const std::string& property : flags.items("property")) {
    if (!is_plain_name(property))
      fail("'{}' is not a property; use letters, digits, '.', '_' and '-'", printable(property));
    registration.properties.push_back(property);
  }
  for (const std::string& user : flags.items("user")) registration.users.push_back(user);
  for (const std::string& group : flags.items("group")) registration.groups.push_back(group);
  return registration;
}

// "ubuntu24.04" for /x/Ubuntu24.04.tar.gz. Empty if that would be no name.
std::string name_from(const os::Path& input) {
  os::Path path = std::filesystem::absolute(input).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  path = lower_case(path.filename().string());
  const auto suffixes =
      words(".tar .tgz .txz .tbz2 .gz .xz .bz2 .zst .lz .lz4 .z .oci .qcow2 .img .raw .ext4");
  while (std::ranges::count(suffixes, path.extension().string()) > 0) path = path.stem();
  return is_plain_name(path.string()) ? path.string() : "";
}

void describe(const images::Contents& contents) {
  if (!contents.machine.empty())
    return images::progress::say(
        fmt::format("{}: {}", contents.system, approximate_size(contents.unpacked_size)));
  images::progress::say(fmt::format("{}: {} files, {} unpacked",
                                    contents.system.empty() ? "The image" : contents.system,
                                    contents.entries, approximate_size(contents.unpacked_size)));
  utsname machine{};
  ::uname(&machine);
  if (contents.architecture.empty() || contents.architecture == machine.machine) return;
  warn(fmt::format("the image is for {}, and this machine is {}", contents.architecture,
                   static_cast<const char*>(machine.machine)));
}

using Maker = std::function<void(const images::Limits&, const images::Scratch&)>;

void make_and_deliver(const Maker& make, const images::Registration& registration,
                      const os::ClusterDir& dir, const Flags& flags) {
  images::Limits limits;
  if (flags.has("max-size")) limits.unpacked_size = parse_size(flags.text("max-size"));
  const auto deliver_to = [&](auto&& destination) {
    const images::Scratch file;
    make(limits, file);
    const MadeImage image = check_image(file, limits);
    describe(image.contents);
    print(printable(destination.deliver(image)) + "\n");
  };
  if (!flags.has("output")) {
    const images::Registration wanted = amended(registration, flags);
    if (wanted.name.empty()) fail("give the image a name with --name");
    return deliver_to(Upload(dir, wanted, flags.has("personal")));
  }
  for (const char* flag : {"name", "description", "property", "user", "group", "personal"}) {
    if (flags.has(flag))
      fail("--output registers nothing; give --{} when you import the file", flag);
  }
  if (!registration.properties.empty() || !registration.users.empty() ||
      !registration.groups.empty())
    warn("the file will not hold the recipe's properties, users and groups; give them on import");
  deliver_to(OutputFile(flags.text("output")));
}

void build(const std::string& operand, const os::ClusterDir& dir, const Flags& flags) {
  images::Recipe recipe = images::find_recipe(operand);
  for (const std::string& package : flags.items("package")) {
    if (!recipe.base.empty()) fail("--package does not go with a recipe's `base`");
    recipe.packages.push_back(images::checked_package(package));
  }
  if (flags.has("verbose")) images::progress::be_verbose();
  make_and_deliver([&](auto& limits, auto& file) { images::build_image(recipe, limits, file); },
                   recipe.registration, dir, flags);
}

std::vector<std::string> machine_from(const Flags& flags) {
  if (!flags.has("whole-disk")) {
    for (const char* flag : {"uefi", "emulated-devices", "cloud-init"}) {
      if (flags.has(flag))
        fail("--{} describes a disk that is kept as it is; add --whole-disk", flag);
    }
    return {};
  }
  std::vector<std::string> machine{flags.has("uefi") ? "uefi" : "bios",
                                   flags.has("emulated-devices") ? "emulated" : "virtio"};
  if (flags.has("cloud-init")) machine.emplace_back("cloud-init");
  return machine;
}

void import_input(const os::Path& input, const os::ClusterDir& dir, const Flags& flags) {
  if (input != "-" && !exists(input)) fail("there is no file {}", input.string());
  const Maker convert = [&](const images::Limits& limits, const images::Scratch& file) {
    images::import_image(
        {input, limits, flags.text("select"), flags.text("platform"), machine_from(flags)}, file);
  };
  make_and_deliver(convert, {.name = name_from(input)}, dir, flags);
}

}  // namespace
}  // namespace sublet::cli

int main(int argc, char** argv) try {
  using namespace sublet;
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 3 || (words[0] != "build" && words[0] != "import"))
    fail("this program is run by `sublet image build` and `sublet image import`; see their --help");
  const os::ClusterDir dir(words[2]);
  const cli::Flags flags({words.begin() + 3, words.end()});
  words[0] == "build" ? cli::build(words[1], dir, flags) : cli::import_input(words[1], dir, flags);
  return 0;
} catch (const std::exception& error) {
  sublet::images::progress::finish();
  sublet::cli::warn(error.what());
  return 1;
}
