#include "vm-slots/disk/disk_files.hpp"

#include <archive.h>
#include <archive_entry.h>

#include "common/model/text.hpp"
#include "common/os/process.hpp"

namespace sublet::vm {
namespace {

// The code and the template of its variables: Debian's and Ubuntu's, then Red Hat's.
constexpr auto firmwares = std::to_array<std::pair<const char*, const char*>>({
    {"/usr/share/OVMF/OVMF_CODE_4M.fd", "/usr/share/OVMF/OVMF_VARS_4M.fd"},
    {"/usr/share/edk2/ovmf/OVMF_CODE.fd", "/usr/share/edk2/ovmf/OVMF_VARS.fd"},
});

// The image is its maker's. As a link, or in a format that names other files, it would give the
// guest one of the host's.
void make_layer(const os::Path& image, const os::Path& layer) {
  if (!is_regular_file(symlink_status(image))) fail("the image holds no disk");
  const auto program = os::find_program("qemu-img");
  if (!program) fail("qemu-img is not installed (Debian's package is qemu-utils)");
  const os::Finished made =
      os::run({{*program, "create", "-q", "-f", "qcow2", "-F", "raw", "-b", image, layer}});
  if (made.status != 0) fail("cannot make the disk's layer: {}", trim(made.output));
}

bool qemu_knows_runas() {
  const auto program = os::find_program("qemu-system-x86_64");
  return program && os::run({{*program, "-help"}}).output.find("\n-runas ") != std::string::npos;
}

// cloud-init's NoCloud source looks for this label.
void write_seed(const std::map<std::string, std::string>& files, const os::Path& path) {
  const std::unique_ptr<archive, int (*)(archive*)> disc(archive_write_new(), archive_write_free);
  const auto check = [&](la_ssize_t result) {
    if (result < ARCHIVE_OK)
      fail("cannot write {}: {}", path.string(), archive_error_string(disc.get()));
  };
  check(archive_write_set_format_iso9660(disc.get()));
  check(archive_write_set_options(disc.get(), "volume-id=cidata"));
  check(archive_write_open_filename(disc.get(), path.c_str()));
  for (const auto& [name, contents] : files) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), S_IFREG | 0444);
    archive_entry_set_size(entry.get(), std::ssize(contents));
    check(archive_write_header(disc.get(), entry.get()));
    check(archive_write_data(disc.get(), contents.data(), contents.size()));
  }
  check(archive_write_close(disc.get()));
}

}  // namespace

DiskLayout DiskFiles::write(const driver::Disk& disk) const {
  os::make_directory(directory_, 0700);
  DiskLayout layout{.image = disk.image,
                    .layer = directory_ / "layer.qcow2",
                    .emulated_devices = disk.emulated_devices,
                    .knows_runas = qemu_knows_runas()};
  make_layer(disk.image, layout.layer);
  if (!disk.seed.empty()) write_seed(disk.seed, layout.seed = directory_ / "seed.iso");
  if (!disk.uefi) return layout;

  for (const auto& [code, variables] : firmwares) {
    if (!std::filesystem::exists(code)) continue;
    layout.firmware = code;
    layout.firmware_variables = directory_ / "variables";
    os::replace_file(layout.firmware_variables, os::read_file(variables));
    return layout;
  }
  fail("the image needs UEFI, and this host has no firmware for it (Debian's package is ovmf)");
}

}  // namespace sublet::vm
