// The two things that a boot needs of libarchive.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/os/file.hpp"

struct archive;

namespace sublet::boot {

struct FreeArchive {
  void operator()(archive* handle) const;
};

// Whatever the compression, or none.
std::string decompress(std::string_view bytes);

// Writes a cpio archive of the kind that Linux unpacks as its initramfs. Everything is root's.
class CpioWriter {
 public:
  explicit CpioWriter(const os::Path& path);

  void add_file(const std::string& name, std::string_view contents, mode_t permissions);
  void add_directory(const std::string& name);
  void add_link(const std::string& name, const std::string& target);
  void finish();

 private:
  void add(const std::string& name, mode_t mode, std::string_view contents,
           const std::string& link);

  os::Fd file_;
  std::unique_ptr<archive, FreeArchive> archive_;
};

}  // namespace sublet::boot
