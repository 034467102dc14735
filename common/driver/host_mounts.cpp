#include "common/driver/host_mounts.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "common/model/text.hpp"

namespace sublet::driver {
namespace {

// The kernel writes white space and backslashes as three octal digits.
std::string unescaped(std::string_view field) {
  std::string text;
  for (std::size_t at = 0; at < field.size(); ++at) {
    const std::string_view digits = field.substr(at + 1, 3);
    unsigned char byte = 0;
    const bool is_escape =
        field[at] == '\\' && digits.size() == 3 &&
        std::from_chars(digits.begin(), digits.end(), byte, 8).ptr == digits.end();
    text += is_escape ? static_cast<char>(byte) : field[at];
    if (is_escape) at += 3;
  }
  return text;
}

}  // namespace

bool Mount::is_remote() const {
  constexpr auto types = std::to_array<std::string_view>(
      {"afs", "autofs", "beegfs", "ceph", "cifs", "fuse", "gpfs", "lustre", "nfs", "nfs4", "panfs",
       "smb3", "wekafs", "fuse.ceph-fuse", "fuse.cvmfs2", "fuse.glusterfs"});
  return std::ranges::find(types, type) != types.end();
}

std::vector<Mount> parse_mounts(std::string_view mountinfo) {
  constexpr std::size_t path_field = 4;
  constexpr std::size_t first_tag = 6;
  std::vector<Mount> mounts;
  for (const std::string_view line : split(mountinfo, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() <= first_tag) continue;
    const auto tags = fields.begin() + first_tag;
    const auto dash = std::find(tags, fields.end(), "-");
    if (fields.end() - dash < 2) continue;
    const Mount mount{unescaped(fields[path_field]), std::string(dash[1]),
                      std::any_of(tags, dash, [](auto tag) { return tag.starts_with("shared:"); })};
    const auto holds_it = [&](const char* folder) { return is_within(mount.path, folder); };
    if (std::ranges::none_of(std::array{"/proc", "/sys", "/dev"}, holds_it))
      mounts.push_back(mount);
  }
  return mounts;
}

std::vector<Mount> host_mounts() { return parse_mounts(os::read_file("/proc/self/mountinfo")); }

bool is_within(const os::Path& path, const os::Path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace sublet::driver
