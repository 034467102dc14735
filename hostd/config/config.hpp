// A host's configuration: see docs/configuration.md.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/driver/guest_network.hpp"
#include "common/model/duration.hpp"
#include "common/model/size.hpp"
#include "common/model/slot.hpp"
#include "common/os/file.hpp"
#include "gpu/config.hpp"

namespace sublet::hostd {

enum class DriverKind { native, lxc, kvm, qemu, xen };

std::string_view name_of(DriverKind driver);
DriverKind parse_driver(std::string_view text);
bool is_virtual_machine(DriverKind driver);

struct SlotConfig {
  std::string name;
  DriverKind driver = DriverKind::native;
  Priority priority = Priority::normal;
  std::string queue;
  std::vector<std::string> properties;
  os::Path root;
  std::vector<os::Path> shared;  // empty: see shared_folders()
  std::vector<os::Path> files;
  std::vector<os::Path> boot_scripts;
  bool bootable = false;
  Pool pool = Pool::none;
  std::string libvirt_uri;
  Seconds boot_timeout{180};
  driver::GuestNetwork network;

  // For low slots.
  PreemptMode preempt = PreemptMode::freeze;
  int warning_signal = 0;
  Seconds grace{0};
  Seconds max_preempted{0};  // 0 is no limit
  Seconds page_out_timeout{300};

  bool is_guest_machine() const { return priority == Priority::low && is_virtual_machine(driver); }
  bool has_own_root() const { return bootable || !root.empty(); }
  bool takes_images() const { return bootable || pool != Pool::none; }
  std::vector<os::Path> shared_folders() const;
  // The same slot, booted from this tree.
  SlotConfig with_root(const os::Path& tree) const;
};

// A login node has no slots. Its daemon only receives the output of the jobs submitted there.
enum class Role { compute, login };

// What the host keeps for itself, and allows each job at most.
struct LimitConfig {
  unsigned reserved_cpus = 0;
  std::uint64_t max_processes = 0;  // 0 is no limit
};

// What the site has done around each job, and to watch the host.
struct DutyConfig {
  os::Path scratch;
  os::Path prologue;
  os::Path epilogue;
  Seconds prologue_timeout{300};  // and the epilogue's
  os::Path health_check;
  Seconds health_interval{60};
  Seconds health_timeout{30};
  os::Path reboot_command;
};

// For virtual clusters.
struct ClusterConfig {
  std::string trunk;  // the interface that carries VLANs
  os::Path network_hook;
  os::Path volumes;  // empty: in the host's state directory

  bool operator==(const ClusterConfig&) const = default;
};

struct HostConfig {
  std::string name;
  unsigned cpus = 1;
  Bytes memory = 0;
  Sharing sharing = Sharing::whole;
  std::vector<SlotConfig> slots;
  Role role = Role::compute;
  os::Path ticket_directory = "/tmp";  // where rpc.gssd looks
  os::Path ticket_hook;
  // Where other hosts reach the slots that use the host's network. At most one is set.
  std::string interface;
  std::string address;
  Bytes image_cache_size = 0;  // 0 is a quarter of its file system
  LimitConfig limits;
  DutyConfig duties;
  gpu::Config gpus;
  ClusterConfig clusters;
};

// One owner's slot and one guests' slot, on all of this machine.
HostConfig default_config();

// Both throw one sentence that starts with the place, "FILE:LINE: ". Relative paths start at the
// file's directory.
HostConfig load_config(const os::Path& file);
HostConfig parse_config(std::string_view text, const os::Path& file);

// The flags of `sublet up`, by name: cpus, memory, driver and preempt.
void apply_flags(HostConfig& config, const std::map<std::string, std::string>& flags);

// Throws if this user on this machine cannot have what the configuration asks for.
void check_against_machine(const HostConfig& config);

// Canonical, so that two configurations can be compared as text.
std::string to_toml(const HostConfig& config);

}  // namespace sublet::hostd
