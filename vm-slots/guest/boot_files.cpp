#include "vm-slots/guest/boot_files.hpp"

#include <fcntl.h>

#include "common/boot/archive.hpp"
#include "common/boot/kernel.hpp"
#include "common/driver/provisions.hpp"
#include "common/os/machine.hpp"

namespace sublet::vm {
namespace {

std::string guest_resolv_conf(const std::string& hosts_own) {
  std::string text = resolver_for_guest(hosts_own);
  if (("\n" + text).find("\nnameserver") != std::string::npos) return text;
  // The servers behind systemd's stub, which listens only on the host's loopback.
  return resolver_for_guest(os::try_read_file("/run/systemd/resolve/resolv.conf").value_or(text));
}

void put(driver::SiteFile& file, pb::BootPlan::File& planned) {
  planned.set_path(file.path);
  planned.set_contents(std::move(file.contents));
  planned.set_mode(file.mode);
}

// Returns what the console should say of it.
std::string add_provisions(const driver::SlotSpec& spec, pb::BootPlan& plan) {
  driver::Provisions provisions =
      driver::gather_provisions(spec.files, spec.boot_scripts, spec.tenant);
  // On the host's own tree they would change the host.
  if (plan.root().writable()) provisions.boot_scripts.clear();
  for (driver::SiteFile& script : provisions.boot_scripts) put(script, *plan.add_boot_scripts());
  if (spec.network.is_private()) driver::name_node(provisions.files, spec.name, spec.network);
  for (driver::SiteFile& file : provisions.files) {
    if (file.path == "/etc/hosts") {
      file.contents = hosts_for_guest(file.contents, plan);
    } else if (file.path == "/etc/resolv.conf" && plan.has_network()) {
      file.contents = guest_resolv_conf(file.contents);
    } else if (spec.root.empty() && file.path != "/etc/passwd" && file.path != "/etc/group") {
      continue;
    }
    put(file, *plan.add_files());
  }
  return provisions.omissions;
}

// In a share, since the initramfs would hold them in the guest's memory for good.
void add_programs(const os::Path& directory, pb::BootPlan& plan) {
  os::make_directory(directory, 0755);
  for (const os::Path& program : driver::job_programs()) {
    const os::Path copy = directory / program.filename();
    if (is_symlink(program) && !read_symlink(program).has_parent_path()) {
      copy_symlink(program, copy);
    } else {
      os::replace_file(copy, os::read_file(program), 0755);
    }
  }
  plan.mutable_programs()->set_tag("programs");
  plan.mutable_programs()->set_path(directory);
}

}  // namespace

void BootFiles::write(const driver::SlotSpec& spec, pb::BootPlan& plan,
                      std::vector<std::string> drivers) const {
  for (const pb::BootPlan::Share& share : shares_of(plan)) {
    if (!std::filesystem::is_directory(share.path())) fail("{} is not a directory", share.path());
  }
  for (const std::string& folder : plan.remote_folders()) {
    if (spec.tenant && !std::filesystem::is_directory(folder))
      fail("{} is not a directory", folder);
  }
  const boot::GuestKernel source = boot::GuestKernel::find();
  os::make_directory(directory_, 0700);
  os::replace_file(kernel(), source.unpack());
  if (const std::string omissions = add_provisions(spec, plan); !omissions.empty())
    os::write_all(os::open_file(console_, O_WRONLY | O_APPEND).get(), omissions);
  add_programs(directory_ / "programs", plan);

  boot::CpioWriter archive(initramfs());
  drivers.emplace_back("9p");
  if (!plan.root().writable()) drivers.emplace_back("overlay");
  for (const os::Path& module : source.module_files(drivers)) {
    plan.add_modules(module.filename());
    archive.add_file(module.filename(), boot::decompress(os::read_file(module)), 0600);
  }
  archive.add_file("init", os::read_file(os::sibling_program("sublet-guest-init")), 0700);
  archive.add_file("sublet-agent", os::read_file(os::sibling_program("sublet-agent")), 0700);
  archive.add_file("plan", plan.SerializeAsString(), 0600);
  archive.finish();
}

}  // namespace sublet::vm
