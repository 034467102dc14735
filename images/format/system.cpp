#include "images/format/system.hpp"

#include <elf.h>

#include "common/model/text.hpp"

namespace sublet::images {
namespace {

constexpr std::size_t longest_name = 100;

std::uint16_t machine_of(std::string_view head) {
  constexpr std::size_t place = offsetof(Elf64_Ehdr, e_machine);
  if (head.size() < place + 2 || !head.starts_with(ELFMAG)) return EM_NONE;
  const unsigned first = static_cast<unsigned char>(head[place]);
  const unsigned second = static_cast<unsigned char>(head[place + 1]);
  return static_cast<std::uint16_t>(head[EI_DATA] == ELFDATA2MSB ? first << 8 | second
                                                                 : second << 8 | first);
}

std::string architecture_of(std::uint16_t machine) {
  static const std::map<int, std::string> known{
      {EM_NONE, ""},      {EM_X86_64, "x86_64"}, {EM_386, "i686"},   {EM_AARCH64, "aarch64"},
      {EM_ARM, "armv7l"}, {EM_PPC64, "ppc64le"}, {EM_S390, "s390x"}, {EM_RISCV, "riscv64"}};
  const auto found = known.find(machine);
  return found == known.end() ? fmt::format("ELF machine {}", machine) : found->second;
}

// From an os-release file, or from the one line of a redhat-release.
std::string name_in(std::string_view text) {
  std::map<std::string_view, std::string_view> values;
  const auto lines = split(text, '\n');
  for (const std::string_view line : lines) {
    const std::size_t equals = line.find('=');
    if (equals == std::string_view::npos) continue;
    std::string_view value = trim(line.substr(equals + 1));
    if (value.size() > 1 && (value[0] == '"' || value[0] == '\'') && value.back() == value[0])
      value = value.substr(1, value.size() - 2);
    values[trim(line.substr(0, equals))] = value;
  }
  if (values.empty()) return std::string(lines[0]);
  if (!values["PRETTY_NAME"].empty()) return std::string(values["PRETTY_NAME"]);
  return fmt::format("{} {}", values[values["NAME"].empty() ? "ID" : "NAME"], values["VERSION_ID"]);
}

// A loop of links leads nowhere.
std::shared_ptr<Node> file_at(const Tree& tree, std::string_view path) try {
  const auto node = tree.follow(path);
  return node && node->is_file() ? node : nullptr;
} catch (const Error&) {
  return nullptr;
}

}  // namespace

void SystemFinder::see(std::string_view path, Node& node, std::string_view head) {
  node.machine = machine_of(head);
  if (path == machine_file) machine_ = machine_in(head);
  if (name_of(path).find("release") == std::string_view::npos) return;
  names_[&node] = printable(trim(name_in(head.substr(0, 4 * kibibyte))).substr(0, longest_name));
}

Contents SystemFinder::describe(const Tree& tree) const {
  Contents contents{.unpacked_size = tree.unpacked_size(), .entries = tree.entries()};
  for (const char* path : {"etc/os-release", "usr/lib/os-release", "etc/redhat-release"}) {
    const auto name = names_.find(file_at(tree, path).get());
    if (name != names_.end() && contents.system.empty()) contents.system = name->second;
  }
  if (const auto disk = tree.find(disk_file); disk && disk->is_file() && !machine_.empty()) {
    contents.machine = machine_;
    contents.system = fmt::format("A whole disk ({})", join(machine_, ", "));
  }
  if (const auto shell = file_at(tree, "bin/sh")) {
    contents.has_shell = (shell->mode & S_IXUSR) != 0 && shell->size > 0;
    contents.architecture = architecture_of(shell->machine);
  }
  return contents;
}

}  // namespace sublet::images
