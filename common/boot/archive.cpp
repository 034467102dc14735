#include "common/boot/archive.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include "common/model/size.hpp"

namespace sublet::boot {
namespace {

struct FreeEntry {
  void operator()(archive_entry* entry) const { archive_entry_free(entry); }
};

void check(la_ssize_t result, archive* handle, std::string_view action) {
  if (result >= ARCHIVE_OK) return;
  const char* cause = archive_error_string(handle);
  if (archive_errno(handle) == ENOSPC) cause = std::strerror(ENOSPC);  // it says "Write error"
  fail("cannot {}: {}", action, cause == nullptr ? "the data is damaged" : cause);
}

constexpr std::string_view writing = "write the initramfs";

}  // namespace

void FreeArchive::operator()(archive* handle) const { archive_free(handle); }

std::string decompress(std::string_view bytes) {
  constexpr std::string_view action = "unpack the guest's kernel";
  const std::unique_ptr<archive, FreeArchive> reader(archive_read_new());
  archive_read_support_filter_all(reader.get());
  archive_read_support_format_raw(reader.get());
  check(archive_read_open_memory(reader.get(), bytes.data(), bytes.size()), reader.get(), action);
  archive_entry* entry = nullptr;
  check(archive_read_next_header(reader.get(), &entry), reader.get(), action);

  std::string plain;
  std::array<char, 64 * kibibyte> block;
  while (const la_ssize_t count = archive_read_data(reader.get(), block.data(), block.size())) {
    check(count, reader.get(), action);
    plain.append(block.data(), count);
  }
  return plain;
}

CpioWriter::CpioWriter(const os::Path& path)
    : file_(os::open_file(path, O_WRONLY | O_CREAT | O_TRUNC)), archive_(archive_write_new()) {
  check(archive_write_set_format_cpio_newc(archive_.get()), archive_.get(), writing);
  check(archive_write_open_fd(archive_.get(), file_.get()), archive_.get(), writing);
}

void CpioWriter::add_file(const std::string& name, std::string_view contents, mode_t permissions) {
  add(name, S_IFREG | permissions, contents, "");
}

void CpioWriter::add_directory(const std::string& name) { add(name, S_IFDIR | 0755, "", ""); }

void CpioWriter::add_link(const std::string& name, const std::string& target) {
  add(name, S_IFLNK | 0777, "", target);
}

void CpioWriter::add(const std::string& name, mode_t mode, std::string_view contents,
                     const std::string& link) {
  const std::unique_ptr<archive_entry, FreeEntry> entry(archive_entry_new());
  archive_entry_set_pathname(entry.get(), name.c_str());
  archive_entry_set_mode(entry.get(), mode);
  if (!link.empty()) archive_entry_set_symlink(entry.get(), link.c_str());
  archive_entry_set_nlink(entry.get(), 1);
  archive_entry_set_size(entry.get(), static_cast<la_int64_t>(contents.size()));
  check(archive_write_header(archive_.get(), entry.get()), archive_.get(), writing);
  check(archive_write_data(archive_.get(), contents.data(), contents.size()), archive_.get(),
        writing);
}

void CpioWriter::finish() { check(archive_write_close(archive_.get()), archive_.get(), writing); }

}  // namespace sublet::boot
