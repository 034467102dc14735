// Finds the Linux root on a raw disk.
#include <blkid.h>
#include <unistd.h>

#include <algorithm>

#include "common/model/text.hpp"
#include "images/importing/readers.hpp"
#include "images/making/progress.hpp"

namespace sublet::images {
namespace {

constexpr Bytes sector = 512;

using Probe = std::unique_ptr<blkid_struct_probe, void (*)(blkid_probe)>;

struct Volume {
  int partition = 0;  // 0 for a disk that has none
  Bytes offset = 0;
  std::string type;  // as blkid names it

  bool is_ext() const { return type == "ext2" || type == "ext3" || type == "ext4"; }
};

// With a size of 0, up to the disk's end. Null if that is outside the disk.
Probe probe_of(int disk, Bytes offset, Bytes size) {
  Probe probe(blkid_new_probe(), blkid_free_probe);
  if (blkid_probe_set_device(probe.get(), disk, offset, size) != 0) probe.reset();
  return probe;
}

std::string type_in(const Probe& probe) {
  const char* type = nullptr;
  if (blkid_do_safeprobe(probe.get()) == 0)
    blkid_probe_lookup_value(probe.get(), "TYPE", &type, nullptr);
  return type == nullptr ? "" : type;
}

std::vector<Volume> volumes_on(int disk) {
  std::vector<Volume> volumes;
  const Probe whole = probe_of(disk, 0, 0);
  if (!whole) return volumes;
  if (const std::string type = type_in(whole); !type.empty()) return {{.type = type}};
  blkid_partlist table = blkid_probe_get_partitions(whole.get());
  for (int index = 0; table != nullptr && index < blkid_partlist_numof_partitions(table); ++index) {
    blkid_partition partition = blkid_partlist_get_partition(table, index);
    if (blkid_partition_is_extended(partition) != 0) continue;
    const int number = blkid_partition_get_partno(partition);
    const Bytes offset = blkid_partition_get_start(partition) * sector;
    const Probe part = probe_of(disk, offset, blkid_partition_get_size(partition) * sector);
    if (!part) fail("the disk is truncated: partition {} passes its end; copy it again", number);
    volumes.push_back({number, offset, type_in(part)});
  }
  return volumes;
}

std::string describe(const std::vector<Volume>& volumes) {
  std::vector<std::string> parts;
  for (const Volume& volume : volumes) {
    const std::string type = volume.type.empty() ? "nothing known" : volume.type;
    parts.push_back(
        volume.partition == 0 ? type : fmt::format("{} in partition {}", type, volume.partition));
  }
  return join(parts, ", ");
}

Volume root_among(int disk, const std::vector<Volume>& volumes, const std::string& choice) {
  std::vector<Volume> roots;
  std::ranges::copy_if(volumes, std::back_inserter(roots), [&](const Volume& volume) {
    return (choice.empty() || choice == std::to_string(volume.partition)) && volume.is_ext() &&
           ext_holds_root(disk, volume.offset);
  });
  if (roots.size() > 1)
    fail("the disk has several roots ({}); give one's number with --select", describe(roots));
  if (roots.size() == 1) return roots[0];
  fail(
      "found no Linux root on ext2, ext3 or ext4{}; the disk has {}. Export the root with "
      "`virt-tar-out -a DISK / root.tar`, or in the running system with `tar --one-file-system "
      "--sparse --xattrs -cf root.tar -C / .`, and import that; or keep it as it is with "
      "--whole-disk",
      choice.empty() ? "" : " in partition " + shown(choice), describe(volumes));
}

void keep_whole(int disk, const Import& request, Draft& draft) {
  if (!request.choice.empty()) fail("--select does not go with --whole-disk");
  // Both a master boot record and the one that protects a GPT end so.
  if (!read_whole(read_range(disk, 0, sector)).ends_with("\x55\xaa")) {
    fail(
        "this is not a raw or qcow2 disk that boots; other disks convert with `qemu-img convert -O "
        "qcow2`");
  }
  const auto size = static_cast<Bytes>(::lseek(disk, 0, SEEK_END));
  draft.tree().put(disk_file, draft.store(disk_file, {.mode = S_IFREG | 0600, .size = size},
                                          read_range(disk, 0, size)));
  draft.write_text(machine_file, join(request.machine, " ") + "\n");
}

// A slot mounts nothing from the image's fstab.
void heed_fstab(Draft& draft) {
  const std::string fstab = draft.text_at("etc/fstab");
  for (const std::string_view line : split(fstab, '\n')) {
    const auto fields = words(line);
    if (fields.size() < 3 || fields[0].starts_with('#')) continue;
    const std::string_view place = fields[1];
    if (fields[2] == "swap" && fields[0].starts_with('/')) {
      draft.tree().remove(draft.tree().resolve(fields[0]));
    } else if (place.starts_with("/usr") || place.starts_with("/var") ||
               place.starts_with("/opt")) {
      progress::say(fmt::format("{} is a file system of its own, and is not in the image", place));
    }
  }
}

}  // namespace

void read_disk(int disk, const Import& request, Draft& draft) {
  if (!request.machine.empty()) return keep_whole(disk, request, draft);
  const std::vector<Volume> volumes = volumes_on(disk);
  if (volumes.empty()) {
    fail(
        "this is neither a tar archive, a container image nor a whole qcow2 or raw disk; other "
        "disks convert with `qemu-img convert -O qcow2`");
  }
  read_ext(disk, root_among(disk, volumes, request.choice).offset, draft);
  heed_fstab(draft);
}

}  // namespace sublet::images
