// Image files: zstd-compressed tars of a Linux root or of a whole disk, known by their SHA-256.
//
// Everything here blocks, and throws an Error whose sentence can be shown to the image's owner. A
// file may be hostile: it is read by sublet-unpack, a confined program that is killed on `stop`.
#pragma once

#include <algorithm>
#include <array>
#include <stop_token>
#include <vector>

#include "common/model/size.hpp"
#include "common/model/text.hpp"
#include "common/os/file.hpp"

namespace sublet::images {

// The image of a whole disk has just these two files. The second declares, in words with blanks
// between them, what machine the disk needs.
constexpr const char* disk_file = "sublet-disk.raw";
constexpr const char* machine_file = "sublet-machine";
constexpr auto machine_words =
    std::to_array<std::string_view>({"bios", "uefi", "virtio", "emulated", "cloud-init"});

// Those of machine_words that the text has.
inline std::vector<std::string> machine_in(std::string_view text) {
  std::vector<std::string> found;
  for (const std::string_view word : machine_words) {
    if (std::ranges::count(words(text), word) > 0) found.emplace_back(word);
  }
  return found;
}

struct Limits {
  Bytes unpacked_size = 64 * gibibyte;
  std::uint64_t entries = 2'000'000;
};

struct Contents {
  Bytes unpacked_size = 0;  // whole blocks and inodes, with holes counted as data
  std::uint64_t entries = 0;
  std::string system;        // its os-release's name, printable; empty without one
  bool has_shell = false;    // /bin/sh leads to an executable file
  std::string architecture;  // of that shell, as `uname -m` has it; empty if it cannot be told
  std::vector<std::string> machine;  // what a whole disk declares; empty for a root
};

// In hexadecimal. See digest.hpp for data that comes in pieces.
std::string sha256_of(const os::Path& file, const std::stop_token& stop = {});

// Reads all of the file without privilege, and refuses whatever unpack() would.
Contents inspect(const os::Path& file, const Limits& limits, const std::stop_token& stop = {});

// Makes `directory`, which must be missing or empty, the image's root, with mode 0755. After a
// failure it is gone. Nothing is synced. Only root's files get the image's owners, to whose numbers
// `first_id` is added.
//
// An image that is not `trusted` gets no file capabilities, and owners above 65535 become 65534. It
// keeps its setuid and setgid bits only if a directory above `directory` is closed to all others.
Contents unpack(const os::Path& file, const os::Path& directory, const Limits& limits, bool trusted,
                const std::stop_token& stop = {}, uid_t first_id = 0);

}  // namespace sublet::images
