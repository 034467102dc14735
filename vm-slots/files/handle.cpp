#include "vm-slots/files/handle.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

namespace sublet::vm::files {
namespace {

// The protocol's flags have x86's values.
constexpr std::uint32_t passed_flags = O_ACCMODE | O_TRUNC | O_APPEND | O_SYNC;
constexpr std::uint32_t most_data = largest_message - header_size - sizeof(std::uint32_t);

struct stat status_of(const Handle& handle) {
  struct stat status{};
  if (handle.is_top()) {
    status.st_mode = S_IFDIR | 0111;
    status.st_nlink = 1;
  } else {
    checked(::fstat(handle.descriptor(), &status));
  }
  return status;
}

// All that is served is one file system to the guest, so inode numbers must differ across devices.
void write_identifier(mode_t mode, dev_t device, ino_t inode, Writer& out) {
  constexpr std::uint8_t directory = 0x80;
  constexpr std::uint8_t link = 0x02;
  constexpr std::uint64_t scatter = 0x9e3779b97f4a7c15;
  out.u8((S_ISDIR(mode) ? directory : 0) | (S_ISLNK(mode) ? link : 0));
  out.u32(0).u64(inode ^ (device * scatter));
}

Handle at(const Handle& origin, int descriptor) {
  return {origin.user, std::make_shared<os::Fd>(checked(descriptor))};
}

Handle with_file(Handle handle, os::Fd file, std::uint32_t flags) {
  handle.opened =
      std::make_shared<Handle::Opened>(std::move(file), (flags & O_ACCMODE) != O_RDONLY);
  return handle;
}

int open_file_of(const Handle& handle) {
  if (!handle.opened) refuse(EBADF);
  return handle.opened->file.get();
}

bool is_acl(std::string_view name) { return name.starts_with("system.posix_acl_"); }

}  // namespace

std::string alias_of(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

os::Path Handle::path() const { return std::filesystem::read_symlink(alias_of(descriptor())); }

Handle step_down(const Handle& directory, const std::string& name) {
  constexpr int flags = O_PATH | O_NOFOLLOW;
  const int found = ::openat(directory.descriptor(), name.c_str(), flags | O_DIRECTORY);
  if (found >= 0 || errno != ENOTDIR) return at(directory, found);
  return at(directory, ::openat(directory.descriptor(), name.c_str(), flags));
}

Handle enter_folder(const Handle& top, const os::Path& folder) {
  return at(top, ::open(folder.c_str(), O_PATH | O_DIRECTORY));
}

Handle open(const Handle& handle, std::uint32_t flags) {
  // A guest keeps pipes to itself, and must not reach the host's devices.
  const mode_t mode = status_of(handle).st_mode;
  if (!S_ISREG(mode) && !S_ISDIR(mode)) refuse(ENXIO);
  const int file =
      ::open(alias_of(handle.descriptor()).c_str(), static_cast<int>(flags & passed_flags));
  return with_file(handle, os::Fd(checked(file)), flags);
}

Handle create(const Handle& directory, const std::string& name, std::uint32_t flags, mode_t mode) {
  os::Fd file(::openat(directory.descriptor(), name.c_str(),
                       static_cast<int>(flags & passed_flags) | O_CREAT | O_EXCL, mode & ALLPERMS));
  if (!file && errno == EEXIST && (flags & O_EXCL) == 0)
    return open(step_down(directory, name), flags);
  const Handle made = at(directory, ::open(alias_of(checked(file.get())).c_str(), O_PATH));
  return with_file(made, std::move(file), flags);
}

Handle read_attribute(const Handle& handle, const std::string& name) {
  const std::string alias = alias_of(handle.descriptor());
  std::array<char, XATTR_SIZE_MAX> value;
  const ssize_t size = name.empty()
                           ? ::listxattr(alias.c_str(), value.data(), value.size())
                           : ::getxattr(alias.c_str(), name.c_str(), value.data(), value.size());
  // For any other error a guest would not even look the file up.
  if (size < 0 && is_acl(name)) refuse(ENODATA);
  return {.user = handle.user,
          .place = handle.place,
          .attribute =
              std::make_shared<Handle::Attribute>("", std::string(value.data(), checked(size)))};
}

void store_attribute(const Handle& handle) {
  const std::string alias = alias_of(handle.descriptor());
  Handle::Attribute& attribute = *handle.attribute;
  const std::lock_guard lock(attribute.writing);
  const char* name = attribute.name.c_str();
  const std::string& value = attribute.value;
  if (!value.empty() || (attribute.flags != XATTR_REPLACE && !is_acl(name))) {
    checked(::setxattr(alias.c_str(), name, value.data(), value.size(), attribute.flags));
  } else if (::removexattr(alias.c_str(), name) != 0) {
    // `cp -p` clears the ACL of what it makes, also where there can be none.
    if (!is_acl(name) || (errno != ENODATA && errno != EOPNOTSUPP)) refuse(errno);
  }
}

void write_identifier(const Handle& handle, Writer& out) {
  const struct stat status = status_of(handle);
  write_identifier(status.st_mode, status.st_dev, status.st_ino, out);
}

void get_status(const Handle& handle, Reader& /*in*/, Writer& out) {
  constexpr std::uint64_t as_in_stat = 0x7ff;
  const struct stat status = status_of(handle);
  write_identifier(status.st_mode, status.st_dev, status.st_ino, out.u64(as_in_stat));
  out.u32(status.st_mode).u32(status.st_uid).u32(status.st_gid).u64(status.st_nlink);
  out.u64(status.st_rdev).u64(status.st_size).u64(status.st_blksize).u64(status.st_blocks);
  for (const timespec& time : {status.st_atim, status.st_mtim, status.st_ctim, timespec{}})
    out.u64(time.tv_sec).u64(time.tv_nsec);
  out.u64(0).u64(0);
}

void set_status(const Handle& handle, Reader& in, Writer& /*out*/) {
  enum Field : std::uint16_t {
    mode = 0x1,
    user = 0x2,
    group = 0x4,
    size = 0x8,
    accessed = 0x10,
    modified = 0x20,
    accessed_given = 0x80,
    modified_given = 0x100
  };
  const std::uint32_t fields = in.u32();
  const auto has = [fields](unsigned any) { return (fields & any) != 0; };
  const mode_t permissions = in.u32() & ALLPERMS;
  const uid_t uid = in.u32();
  const gid_t gid = in.u32();
  const auto length = static_cast<off_t>(in.u64());
  const auto read_time = [&](Field changed, Field given) {
    timespec time{static_cast<time_t>(in.u64()), static_cast<long>(in.u64())};
    // Truncating sets the time by itself, and unlike this needs no ownership.
    if (!has(given)) time.tv_nsec = has(changed) && !has(size) ? UTIME_NOW : UTIME_OMIT;
    return time;
  };
  const std::array times{read_time(accessed, accessed_given), read_time(modified, modified_given)};

  const std::string alias = alias_of(handle.descriptor());
  if (has(user | group))
    checked(::fchownat(handle.descriptor(), "", has(user) ? uid : -1, has(group) ? gid : -1,
                       AT_EMPTY_PATH));
  if (has(mode)) checked(::chmod(alias.c_str(), permissions));
  if (has(size)) {
    checked(handle.opened && handle.opened->writable ? ::ftruncate(open_file_of(handle), length)
                                                     : ::truncate(alias.c_str(), length));
  }
  checked(::utimensat(AT_FDCWD, alias.c_str(), times.data(), 0));
}

void describe_file_system(const Handle& handle, Reader& /*in*/, Writer& out) {
  struct statfs status{};
  checked(::fstatfs(handle.descriptor(), &status));
  out.u32(status.f_type).u32(status.f_bsize).u64(status.f_blocks).u64(status.f_bfree);
  out.u64(status.f_bavail).u64(status.f_files).u64(status.f_ffree).u64(0).u32(status.f_namelen);
}

void read_link(const Handle& handle, Reader& /*in*/, Writer& out) {
  std::array<char, PATH_MAX> target;
  const std::size_t size =
      checked(::readlinkat(handle.descriptor(), "", target.data(), target.size()));
  out.text({target.data(), size});
}

void read_directory(const Handle& handle, Reader& in, Writer& out) {
  const int directory = open_file_of(handle);
  const auto offset = static_cast<off_t>(in.u64());
  const std::size_t room = std::min(in.u32(), most_data);
  // An entry takes at most a quarter more room in the answer, so all that is read fits there.
  std::vector<char> entries(room / 5 * 4);
  if (entries.empty()) refuse(EINVAL);
  {
    const std::lock_guard lock(handle.opened->position);
    checked(::lseek(directory, offset, SEEK_SET));
    entries.resize(checked(::getdents64(directory, entries.data(), entries.size())));
  }
  const dev_t device = status_of(handle).st_dev;
  Writer list;
  for (std::size_t next = 0; next < entries.size();) {
    const auto* entry = reinterpret_cast<const dirent64*>(entries.data() + next);
    write_identifier(DTTOIF(entry->d_type), device, entry->d_ino, list);
    list.u64(entry->d_off).u8(entry->d_type).text(entry->d_name);
    next += entry->d_reclen;
  }
  out.u32(list.written().size()).bytes(list.written());
}

void read_data(const Handle& handle, Reader& in, Writer& out) {
  const std::uint64_t offset = in.u64();
  std::string data(std::min(in.u32(), most_data), '\0');
  if (handle.attribute) {
    const std::lock_guard lock(handle.attribute->writing);
    const std::string& value = handle.attribute->value;
    data = value.substr(std::min(offset, value.size()), data.size());
  } else {
    data.resize(checked(
        ::pread(open_file_of(handle), data.data(), data.size(), static_cast<off_t>(offset))));
  }
  out.u32(data.size()).bytes(data);
}

void write_data(const Handle& handle, Reader& in, Writer& out) {
  const std::uint64_t offset = in.u64();
  const std::string_view data = in.bytes(in.u32());
  if (!handle.attribute) {
    out.u32(checked(
        ::pwrite(open_file_of(handle), data.data(), data.size(), static_cast<off_t>(offset))));
    return;
  }
  const std::lock_guard lock(handle.attribute->writing);
  std::string& value = handle.attribute->value;
  if (offset != value.size()) refuse(EINVAL);
  if (value.size() + data.size() > XATTR_SIZE_MAX) refuse(E2BIG);
  value += data;
  out.u32(data.size());
}

void synchronise(const Handle& handle, Reader& in, Writer& /*out*/) {
  checked(in.u32() != 0 ? ::fdatasync(open_file_of(handle)) : ::fsync(open_file_of(handle)));
}

void remove_entry(const Handle& directory, Reader& in, Writer& /*out*/) {
  const std::string name = in.name();
  checked(
      ::unlinkat(directory.descriptor(), name.c_str(), static_cast<int>(in.u32() & AT_REMOVEDIR)));
}

}  // namespace sublet::vm::files
