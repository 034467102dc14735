#include <fcntl.h>

#include "images/importing/readers.hpp"
#include "images/making/children.hpp"
#include "images/making/progress.hpp"

namespace sublet::images {
namespace {

// From QEMU's description of the format.
constexpr std::size_t header_size = 104;
constexpr std::size_t version_at = 4;
constexpr std::size_t backing_file_at = 8;
constexpr std::size_t cluster_bits_at = 20;
constexpr std::size_t encryption_at = 32;
constexpr std::size_t first_table_size_at = 36;
constexpr std::size_t first_table_at = 40;
constexpr std::size_t incompatible_features_at = 72;
constexpr std::uint64_t external_data_file = 1U << 2;

std::uint64_t big_endian(std::string_view header, std::size_t place, std::size_t size) {
  std::uint64_t number = 0;
  for (const unsigned char byte : header.substr(place, size)) number = number << 8 | byte;
  return number;
}

// A disk that names another file would have qemu-img copy that file into the image.
void refuse_references(std::string_view header) {
  constexpr std::string_view remedy =
      "if you trust it, make it whole with `qemu-img convert -O qcow2 DISK NEW`";
  const std::uint64_t version = big_endian(header, version_at, 4);
  if (version != 2 && version != 3) fail("the disk is in version {} of qcow, not 2 or 3", version);
  if (big_endian(header, backing_file_at, 8) != 0)
    fail("the disk refers to a backing file, which is never followed; {}", remedy);
  if (version == 3 && (big_endian(header, incompatible_features_at, 8) & external_data_file) != 0)
    fail("the disk refers to an external data file, which is never followed; {}", remedy);
  if (big_endian(header, encryption_at, 4) != 0) fail("the disk is encrypted; decrypt it first");
}

// qemu-img reads what lies beyond the file's end as zeros, and says nothing.
void refuse_truncation(const Scratch& qcow2, std::string_view header) {
  constexpr std::uint64_t offset_bits = 0x00ff'ffff'ffff'fe00;
  constexpr std::uint64_t compressed = 1ULL << 62;
  constexpr std::uint64_t extended_entries = 1U << 4;
  const Bytes end = qcow2.size();
  const auto table = [&](Bytes offset, Bytes size) {
    if (offset > end || size > end - offset || size > 32 * mebibyte)
      fail("the disk is truncated or corrupt; copy it again");
    return read_whole(read_range(qcow2.descriptor(), offset, size));
  };
  const Bytes cluster =
      Bytes{1} << std::min<std::uint64_t>(big_endian(header, cluster_bits_at, 4), 32);
  if (big_endian(header, version_at, 4) == 3 &&
      (big_endian(header, incompatible_features_at, 8) & extended_entries) != 0)
    return;  // such clusters may be partly there
  const std::string first =
      table(big_endian(header, first_table_at, 8), 8 * big_endian(header, first_table_size_at, 4));
  Bytes tables = 0;
  for (std::size_t outer = 0; outer < first.size(); outer += 8) {
    const Bytes place = big_endian(first, outer, 8) & offset_bits;
    if (place == 0) continue;
    tables += cluster;
    if (tables > end) fail("the disk is corrupt: its tables overlap");
    const std::string second = table(place, cluster);
    for (std::size_t inner = 0; inner + 8 <= second.size(); inner += 8) {
      const std::uint64_t entry = big_endian(second, inner, 8);
      // A compressed cluster that is cut does not decompress, and one of zeros has no data.
      if ((entry & (compressed | 1)) == 0 && (entry & offset_bits) >= end)
        fail("the disk is truncated; copy it again");
    }
  }
}

}  // namespace

bool is_qcow2(std::string_view head) { return head.starts_with("QFI\xfb"); }

void check_qcow2(const Scratch& qcow2) {
  const std::string header = read_whole(read_range(qcow2.descriptor(), 0, header_size));
  refuse_references(header);
  refuse_truncation(qcow2, header);
}

void convert_qcow2(const Scratch& qcow2, const Scratch& raw) {
  check_qcow2(qcow2);
  const auto path = [](const Scratch& file) {
    return fmt::format("/proc/self/fd/{}", file.descriptor());
  };
  progress::step("Converting the disk");
  run_tool(
      {.title = "qemu-img",
       .arguments = {require_program("qemu-img", "qemu-utils"), "convert", "-p", "-f", "qcow2",
                     "-O", "raw", path(qcow2), path(raw)},
       .prepare =
           [&] {
             for (const Scratch* file : {&qcow2, &raw}) ::fcntl(file->descriptor(), F_SETFD, 0);
           },
       .advice = fmt::format("the disk is corrupt, or {} is full", scratch_directory().string())});
}

}  // namespace sublet::images
