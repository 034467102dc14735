#include "common/boot/kernel.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <ranges>

#include "common/boot/archive.hpp"
#include "common/model/text.hpp"

namespace sublet::boot {
namespace {

// The line that is about the module, of a list such as modules.dep.
std::optional<std::string_view> line_about(std::string_view list, std::string_view module) {
  const std::string file = fmt::format("/{}.ko", module);
  for (const std::string_view line : split(list, '\n')) {
    if (line.substr(0, line.find(':')).find(file) != std::string_view::npos) return line;
  }
  return std::nullopt;
}

bool lists(const os::Path& list, std::string_view module) {
  return line_about(os::try_read_file(list).value_or(""), module).has_value();
}

std::size_t little_endian(std::string_view bytes) {
  std::size_t number = 0;
  for (const char byte : std::views::reverse(bytes)) {
    number = number << 8 | static_cast<unsigned char>(byte);
  }
  return number;
}

std::optional<GuestKernel> newest_in(const os::Path& root,
                                     const std::function<bool(const GuestKernel&)>& suits) {
  std::optional<GuestKernel> newest;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(root / "lib/modules", ignored)) {
    const GuestKernel kernel{root / "boot" / ("vmlinuz-" + entry.path().filename().string()),
                             entry.path()};
    if (!suits(kernel) || !std::filesystem::exists(kernel.image, ignored)) continue;
    if (!newest || ::strverscmp(kernel.image.c_str(), newest->image.c_str()) > 0) newest = kernel;
  }
  return newest;
}

}  // namespace

GuestKernel GuestKernel::find(const os::Path& root) {
  const auto newest = newest_in(root, [](auto& kernel) { return kernel.has_module("9p"); });
  if (!newest) fail("no kernel in /boot has 9p for guests (Debian's package is linux-image-amd64)");
  return *newest;
}

GuestKernel GuestKernel::find_any(const std::string& version) {
  const auto newest = newest_in("/", [&version](const GuestKernel& kernel) {
    return version.empty() || kernel.modules.filename() == version;
  });
  if (newest) return *newest;
  if (version.empty()) fail("/boot has no kernel (Debian's package is linux-image-amd64)");
  fail("/boot/vmlinuz-{0} or /lib/modules/{0} is missing", version);
}

bool GuestKernel::has_module(std::string_view name) const {
  return lists(modules / "modules.dep", name) || lists(modules / "modules.builtin", name);
}

// The offsets are those of the kernel's Documentation/arch/x86/boot.rst.
std::string GuestKernel::unpack() const {
  constexpr std::size_t sector = 512;
  constexpr std::size_t trailer = 4;  // the unpacked size, which is no part of the stream
  const std::string contents = os::read_file(image);
  const std::string_view bytes = contents;
  if (bytes.size() < 2 * sector || bytes.substr(0x202, 4) != "HdrS") {
    fail("{} is not a kernel for x86", image.string());
  }
  const std::size_t setup_sectors = little_endian(bytes.substr(0x1f1, 1));
  const std::size_t start = (setup_sectors + 1) * sector + little_endian(bytes.substr(0x248, 4));
  const std::size_t length = little_endian(bytes.substr(0x24c, 4));
  if (length <= trailer || start + length > bytes.size()) fail("{} is cut short", image.string());
  const std::string_view payload = bytes.substr(start, length);
  const bool is_gzip = payload.starts_with("\x1f\x8b");  // whose stream does end in the size
  return decompress(is_gzip ? payload : payload.substr(0, length - trailer));
}

std::vector<os::Path> GuestKernel::module_files(std::span<const std::string> names) const {
  const std::string dependencies = os::read_file(modules / "modules.dep");
  std::vector<os::Path> files;
  for (const std::string& name : names) {
    const auto line = line_about(dependencies, name);
    if (!line) {
      if (lists(modules / "modules.builtin", name)) continue;
      fail("the kernel {} lacks the module {}", image.string(), name);
    }
    // "module: what it needs", all the way down, with the most basic last.
    const auto needed = words(*line);
    for (const std::string_view word : std::views::reverse(needed)) {
      const os::Path file = modules / word.substr(0, word.find(':'));
      if (std::ranges::find(files, file) == files.end()) files.push_back(file);
    }
  }
  return files;
}

}  // namespace sublet::boot
