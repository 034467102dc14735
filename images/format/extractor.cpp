#include "images/format/extractor.hpp"

#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>

namespace sublet::images {
namespace {

constexpr uid_t last_mapped_id = 65535;
constexpr uid_t nobody = 65534;

[[noreturn]] void fail_to_unpack(const std::string& path) {
  if (errno == ENOSPC || errno == EDQUOT)
    os::fail_errno("the disk filled up while {} was unpacked", shown(path));
  os::fail_errno("cannot unpack {}", shown(path));
}

void check(bool succeeded, const std::string& path) {
  if (!succeeded) fail_to_unpack(path);
}

}  // namespace

Extractor::Extractor(const os::Path& directory, Trust trust, uid_t first_id)
    : root_(os::open_file(directory, O_RDONLY | O_DIRECTORY)),
      trust_(trust),
      first_id_(first_id),
      is_root_(::geteuid() == 0) {
  check(::fchmod(root_.get(), 0700) == 0, "/");
}

void Extractor::add_directory(const std::string& path) const {
  check(::mkdirat(root_.get(), path.c_str(), 0700) == 0, path);
}

void Extractor::add_file(const std::string& path, const Node& node, const Source& data) const {
  os::Fd file(::openat(root_.get(), path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (file.get() < 0) fail_to_unpack(path);
  for (std::string_view piece; !(piece = data()).empty();) {
    // Most of a disk is zeros.
    const bool is_hole =
        path == disk_file && piece.find_first_not_of('\0') == std::string_view::npos;
    check(is_hole ? ::lseek(file.get(), std::ssize(piece), SEEK_CUR) >= 0
                  : os::write_all(file.get(), piece),
          path);
  }
  if (path == disk_file) check(::ftruncate(file.get(), static_cast<off_t>(node.size)) == 0, path);
  describe(path, node);
  if (trust_ == Trust::trusted && is_root_ && !node.capability.empty()) {
    const int result = ::fsetxattr(file.get(), capability_attribute, node.capability.data(),
                                   node.capability.size(), 0);
    check(result == 0 || errno == ENOTSUP, path);
  }
  check(::close(file.release()) == 0, path);
}

void Extractor::add_link(const std::string& path, const Node& node) const {
  check(::symlinkat(node.target.c_str(), root_.get(), path.c_str()) == 0, path);
  describe(path, node);
}

void Extractor::add_hard_link(const std::string& path, const std::string& other) const {
  check(::linkat(root_.get(), other.c_str(), root_.get(), path.c_str(), 0) == 0, path);
}

void Extractor::finish(const Tree& tree) const {
  tree.walk([this](const std::string& path, const Node& node) {
    if (node.is_directory()) describe(path, node);
  });
  describe(".", Node{});
}

uid_t Extractor::id_on_disk(uid_t id) const {
  return first_id_ + (trust_ != Trust::trusted && id > last_mapped_id ? nobody : id);
}

void Extractor::describe(const std::string& path, const Node& node) const {
  if (is_root_) {
    const int result = ::fchownat(root_.get(), path.c_str(), id_on_disk(node.uid),
                                  id_on_disk(node.gid), AT_SYMLINK_NOFOLLOW);
    // EINVAL: this is a user namespace that lacks the id.
    check(result == 0 || errno == EINVAL, path);
  }
  mode_t mode = node.mode & ALLPERMS;
  if (node.is_file() && (trust_ == Trust::exposed || !is_root_)) mode &= ~(S_ISUID | S_ISGID);
  // Or its owner could not remove the tree.
  if (node.is_directory() && !is_root_) mode |= S_IRWXU;
  if (!node.is_link()) check(::fchmodat(root_.get(), path.c_str(), mode, 0) == 0, path);
  const std::array<timespec, 2> times{{{node.modified, 0}, {node.modified, 0}}};
  check(::utimensat(root_.get(), path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) == 0, path);
}

}  // namespace sublet::images
