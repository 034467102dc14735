#include "lxc/settings.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/driver/boot_scripts.hpp"
#include "common/driver/host_mounts.hpp"
#include "common/driver/provisions.hpp"
#include "common/driver/root_layout.hpp"
#include "common/driver/tenancy.hpp"
#include "common/model/sealed.hpp"
#include "common/os/machine.hpp"
#include "lxc/gpu_driver.hpp"

namespace sublet::lxc {
namespace {

// LXC gives every container a /dev of its own, so these need no place in the root.
constexpr std::string_view agent_inside = "dev/sublet-agent";
constexpr std::string_view spool_inside = "dev/sublet";
constexpr gid_t tty_group = 5;

// By how their names begin: RDMA and other interconnects, the helpers with which MPI copies between
// ranks, the control devices of FUSE, Lustre and GPFS, and what else programs take for granted.
constexpr auto shared_devices =
    std::to_array<std::string_view>({"infiniband", "hfi1_", "cxi", "knem", "xpmem", "fuse", "lnet",
                                     "obd", "ss0", "hugepages", "kvm", "net", "log"});

// As a field of fstab(5).
std::string escaped(const os::Path& path) {
  std::string field;
  for (const char c : path.string()) {
    const bool is_special = std::string_view(" \t\n\\").find(c) != std::string_view::npos;
    field += is_special ? fmt::format("\\{:03o}", static_cast<int>(c)) : std::string(1, c);
  }
  return field;
}

void add_bind(Settings& settings, const os::Path& source, const os::Path& target,
              std::string_view options) {
  settings.keys.emplace_back("lxc.mount.entry",
                             fmt::format("{} {} none {} 0 0", escaped(canonical(source)),
                                         escaped(target.relative_path()), options));
}

// The host's own inodes, so that a change of owner there holds here. A device on a read-only mount
// can be written to, but not given away.
void add_device(Settings& settings, const ContainerSpec& spec, const os::Path& node,
                std::string_view options) {
  add_bind(settings, node, node,
           fmt::format("{}{}{}", is_directory(node) ? "rbind,create=dir" : "bind,create=file",
                       spec.tenant ? ",ro" : "", options));
}

void share_devices(Settings& settings, const ContainerSpec& spec) {
  for (const auto& device : std::filesystem::directory_iterator("/dev")) {
    const std::string name = device.path().filename();
    const auto begins_it = [&](std::string_view stem) { return name.starts_with(stem); };
    if (std::ranges::none_of(shared_devices, begins_it) || !device.exists()) continue;
    add_device(settings, spec, device, ",optional");
  }
}

void give_host_tree(Settings& settings) {
  settings.keys.emplace_back("lxc.rootfs.path", "dir:/");
  add_bind(settings, os::sibling_program(""), driver::programs_in_slot, "bind,ro,create=dir");
}

// For each shared folder, a place in the state with a guarded view of it, or an empty path. All are
// taken before any is attached, as the state may lie in one of them.
std::vector<os::Path> guard_folders(const ContainerSpec& spec, const UserNamespace* ids) {
  std::vector<os::Path> places(spec.shared_folders.size());
  if (ids == nullptr) return places;
  std::vector<os::Fd> views;
  views.reserve(places.size());
  for (const os::Path& folder : spec.shared_folders) views.push_back(ids->guarded_view_of(folder));
  for (std::size_t index = 0; index < views.size(); ++index) {
    if (!views[index]) continue;
    places[index] = spec.state / fmt::format("folder-{}", index);
    attach(views[index], places[index]);
  }
  return places;
}

// Returns where /etc really is, and then each shared folder. LXC works as the host's root and from
// outside, so it is given no path with a link in it, and nothing to create.
OwnRoot::Paths furnish(const ContainerSpec& spec, const std::vector<driver::SiteFile>& files) {
  driver::complete_root();
  driver::make_room_for("/.lxc_keep");  // which LXC opens
  OwnRoot::Paths places{driver::make_way_to("/etc")};
  for (const driver::SiteFile& file : files) driver::install(file);
  for (const driver::SiteFile& file : driver::extended_profiles()) driver::install(file);
  for (const os::Path& folder : spec.shared_folders)
    places.push_back(driver::make_mount_point(folder));
  if (!spec.volume.empty()) driver::make_mount_point(volume_in_node);
  return places;
}

// Or LXC would look for the mount point among the host's files, which others can change meanwhile.
void refuse_detours(std::span<const os::Path> folders, std::span<const os::Path> places) {
  for (std::size_t inner = 0; inner < folders.size(); ++inner) {
    for (std::size_t outer = 0; outer < folders.size(); ++outer) {
      if (!driver::is_within(places[inner], places[outer])) continue;
      const os::Path beneath = places[inner].lexically_relative(places[outer]);
      if (beneath / "" != folders[inner].lexically_relative(folders[outer]) / "") {
        throw UnfitRoot(fmt::format("the root's links lead the shared folder {} into {}",
                                    folders[inner].string(), folders[outer].string()));
      }
    }
  }
}

void give_accounts(Settings& settings, const ContainerSpec& spec, const OwnRoot& root,
                   const os::Path& etc) {
  const os::Path accounts = spec.state / "accounts";
  os::make_directory(accounts, 0700);
  root.hand_over(accounts);
  add_bind(settings, accounts, driver::accounts_in_slot, "bind,create=dir");
  for (const std::string_view name : driver::account_files) {
    os::replace_file(accounts / name, os::read_file(os::Path("/etc") / name), 0644);
    root.hand_over(accounts / name);
    add_bind(settings, accounts / name, etc / name, "bind,ro,optional");
  }
  if (spec.network.is_private()) return;
  // Mounted over their copies, so that an edit on the host shows at once.
  for (const char* name : {"hosts", "resolv.conf"}) {
    if (const os::Path file = os::Path("/etc") / name; exists(file))
      add_bind(settings, file, etc / name, "bind,ro,optional");
  }
}

void give_boot_scripts(Settings& settings, const ContainerSpec& spec, const OwnRoot& root,
                       const std::vector<driver::SiteFile>& scripts) {
  if (scripts.empty()) return;
  const os::Path folder = spec.state / "boot";
  os::make_directory(folder, 0700);
  root.hand_over(folder);
  for (const driver::SiteFile& script : scripts) {
    os::replace_file(folder / script.path.filename(), script.contents, script.mode);
    root.hand_over(folder / script.path.filename());
  }
  add_bind(settings, folder, driver::boot_scripts_in_slot, "bind,ro,create=dir");
  settings.init.emplace_back("--boot");
}

void share_folder(Settings& settings, const ContainerSpec& spec, const os::Path& folder,
                  const os::Path& guarded, const os::Path& place) {
  add_bind(settings, guarded.empty() ? folder : guarded, place,
           driver::is_kernels(folder) ? "rbind,create=dir" : "rbind");
  if (!spec.tenant || !guarded.empty()) return;
  settings.init.push_back("--unguarded=" + place.string());
  os::write_all(STDERR_FILENO,
                fmt::format("sublet: setuid programs have no effect in this slot, since {} has a "
                            "file system without idmapped mounts\n",
                            folder.string()));
}

driver::Provisions provisions_for(const ContainerSpec& spec) {
  driver::Provisions provisions;
  if (spec.sealed_ids == 0)
    provisions = driver::gather_provisions(spec.files, spec.boot_scripts, spec.tenant);
  if (spec.network.is_private()) driver::name_node(provisions.files, spec.name, spec.network);
  return provisions;
}

// Another node may be making it at the same moment, so it appears whole or not at all.
void give_volume(Settings& settings, const os::Path& volume, const OwnRoot& root) {
  if (!exists(volume)) {
    os::make_directory(volume.parent_path(), 0700);
    const os::Path fresh = volume.parent_path() / fmt::format("{:x}", os::random_number());
    os::make_directory(fresh, 01777);
    root.hand_over(fresh);
    os::make_directory(fresh / "home", 0755);
    root.hand_over(fresh / "home");
    if (::rename(fresh.c_str(), volume.c_str()) != 0) remove_all(fresh);
  }
  add_bind(settings, volume, volume_in_node, "bind,nosuid,nodev");
}

void give_own_root(Settings& settings, const ContainerSpec& spec, const UserNamespace* ids) {
  const driver::Provisions provisions = provisions_for(spec);
  os::write_all(STDERR_FILENO, provisions.omissions);
  const std::vector<os::Path> guarded = guard_folders(spec, ids);
  const OwnRoot root(spec.root, spec.state, ids);
  settings.keys.emplace_back("lxc.rootfs.path", "dir:" + root.path().string());
  const OwnRoot::Paths places = root.furnish([&] { return furnish(spec, provisions.files); });
  if (spec.tenant) refuse_detours(spec.shared_folders, std::span(places).subspan(1));
  if (!spec.devices.empty() && install_gpu_driver(root, spec.driver_libraries) && !spec.tenant)
    index_gpu_driver(root);
  for (const os::Path& program : driver::job_programs())
    add_bind(settings, program, driver::programs_in_slot / program.filename(),
             "bind,ro,create=file");
  if (spec.sealed_ids == 0) give_accounts(settings, spec, root, places.at(0));

  if (!spec.volume.empty()) give_volume(settings, spec.volume, root);
  give_boot_scripts(settings, spec, root, provisions.boot_scripts);
  for (std::size_t index = 0; index < guarded.size(); ++index)
    share_folder(settings, spec, spec.shared_folders[index], guarded[index], places.at(index + 1));
}

std::string spool_entry(const UserNamespace* ids) {
  const std::string owner =
      ids == nullptr ? "" : fmt::format(",uid={},gid={}", ids->root_user(), ids->root_group());
  return fmt::format("tmpfs {} tmpfs nosuid,nodev,mode=711{},create=dir 0 0", spool_inside, owner);
}

}  // namespace

Settings prepare_settings(const ContainerSpec& spec, const UserNamespace* ids) {
  Settings settings{.init = {fmt::format("/{}", agent_inside), fmt::format("/{}", spool_inside)}};
  settings.keys = {
      {"lxc.cgroup.relative", "1"},
      // The host's network and name; and its view of cgroups, since jobs' groups are not beneath
      // the container's.
      {"lxc.namespace.clone", "mnt pid ipc"},
      {"lxc.net.0.type", "none"},
      {"lxc.mount.auto", spec.root.empty() ? "proc:mixed" : "proc:mixed sys:ro"},
      {"lxc.mount.entry", "tmpfs dev/shm tmpfs nosuid,nodev,mode=1777,create=dir 0 0"},
      {"lxc.mount.entry", "mqueue dev/mqueue mqueue nosuid,nodev,noexec,create=dir,optional 0 0"},
      {"lxc.mount.entry", spool_entry(ids)},
      {"lxc.apparmor.profile", "unchanged"},
      {"lxc.console.path", "none"},
      {"lxc.pty.max", "1024"},
  };
  add_bind(settings, os::sibling_program("sublet-agent"), agent_inside, "bind,ro,create=file");
  // Through RDMA, a cluster's node would reach past its own network.
  if (spec.network.is_private()) {
    settings.keys.insert(settings.keys.end(),
                         {{"lxc.namespace.clone", "uts"}, {"lxc.uts.name", spec.name}});
  } else {
    share_devices(settings, spec);
  }
  if (spec.root.empty()) {
    give_host_tree(settings);
  } else {
    give_own_root(settings, spec, ids);
  }
  for (const os::Path& node : spec.devices) {
    if (exists(node)) add_device(settings, spec, node, "");
  }
  // The agent enters the user namespace itself: LXC would let its root change groups. So the other
  // namespaces stay the host's root's, and no mount in them can be undone.
  if (spec.tenant) settings.init.push_back("--tenant=" + driver::to_argument(*spec.tenant));
  if (ids != nullptr) settings.init.push_back(fmt::format("--namespace={}", ids->descriptor()));
  if (spec.sealed_ids != 0)
    settings.init.push_back(fmt::format("--terminals={}", spec.sealed_ids + tty_group));
  return settings;
}

}  // namespace sublet::lxc
