#include "hostd/config/config.hpp"

#include <net/if.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <sstream>

#include "common/config/table_reader.hpp"
#include "common/model/choice.hpp"
#include "common/model/job.hpp"
#include "common/model/signal.hpp"
#include "common/os/machine.hpp"
#include "hostd/config/cluster_keys.hpp"
#include "hostd/config/duty_keys.hpp"
#include "hostd/config/gpu_keys.hpp"
#include "hostd/config/image_keys.hpp"
#include "hostd/config/limit_keys.hpp"
#include "hostd/config/network_keys.hpp"
#include "hostd/config/values.hpp"

namespace sublet::hostd {
namespace {

using config::TableReader;

constexpr auto driver_names =
    std::to_array<std::string_view>({"native", "lxc", "kvm", "qemu", "xen"});
constexpr auto role_names = std::to_array<std::string_view>({"compute", "login"});

DriverKind default_driver() { return ::geteuid() == 0 ? DriverKind::lxc : DriverKind::native; }

void read_preemption(TableReader& table, SlotConfig& slot) {
  if (slot.priority != Priority::low) {
    for (const char* key :
         {"preempt", "warning_signal", "grace", "max_preempted", "page_out_timeout"}) {
      table.forbid(key, "only a slot with priority = \"low\" is preempted");
    }
    return;
  }
  table.text("preempt", [&](auto& text) { slot.preempt = parse_preempt_mode(text); });
  table.text("grace", [&](auto& text) { slot.grace = parse_duration(text); });
  if (slot.grace > Seconds::zero()) slot.warning_signal = SIGTERM;
  table.text("warning_signal", [&](auto& text) {
    if (slot.grace == Seconds::zero()) fail("a job needs time to act on it: set grace too");
    slot.warning_signal = parse_signal(text);
    if (slot.warning_signal == SIGKILL || slot.warning_signal == SIGSTOP ||
        slot.warning_signal >= SIGSYS)
      fail("a job cannot catch {}", text);
  });
  table.text("max_preempted", [&](auto& text) { slot.max_preempted = parse_duration(text); });
  table.text("page_out_timeout", [&](auto& text) { slot.page_out_timeout = parse_timeout(text); });
}

SlotConfig read_slot(TableReader& table, const os::Path& file) {
  SlotConfig slot{.driver = default_driver()};
  table.text("name", [&](auto& text) { slot.name = parse_name(text); });
  table.text("driver", [&](auto& text) { slot.driver = parse_driver(text); });
  table.text("priority", [&](auto& text) { slot.priority = parse_priority(text); });
  if (slot.priority == Priority::high) slot.queue = "owner";  // or every job could preempt
  table.text("queue", [&](auto& text) {
    check_queue_name(text);
    slot.queue = text;
  });
  table.each_item("properties", [&](auto& text) { slot.properties.push_back(parse_name(text)); });
  table.text("root", [&](auto& text) { slot.root = parse_path(text, file); });
  table.each_item("shared", [&](auto& text) { slot.shared.push_back(parse_path(text, file)); });
  table.each_item("files", [&](auto& text) { slot.files.push_back(parse_path(text, file)); });
  table.text("libvirt_uri", [&](auto& text) { slot.libvirt_uri = text; });
  table.text("boot_timeout", [&](auto& text) { slot.boot_timeout = parse_timeout(text); });
  read_image_keys(table, file, slot);
  read_network(table, slot.network);
  read_preemption(table, slot);
  table.forbid_the_rest();
  if (slot.name.empty()) table.refuse("this slot needs a name");
  return slot;
}

// What depends on the driver, which a flag may have changed.
void check_driver(const SlotConfig& slot) {
  check_driver_for_images(slot);
  const bool boots_roots = !slot.root.empty() || slot.takes_images();
  if (slot.driver == DriverKind::native && !slot.root.empty()) {
    fail("root needs a container or a virtual machine, and the driver is native");
  }
  if (!is_virtual_machine(slot.driver) && !boots_roots && !slot.shared.empty()) {
    fail("shared needs a root or a virtual machine: this slot sees all of the host's files");
  }
  if (!boots_roots && !slot.files.empty())
    fail("files needs a root: this slot has the host's files already");
  if (!boots_roots && !slot.boot_scripts.empty())
    fail("boot_scripts needs a root, a pool or bootable = true: this slot runs the host's system");
  if (slot.has_own_root() && std::ranges::count(slot.shared, "/") > 0)
    fail("sharing / would hide the root");
  if (!is_virtual_machine(slot.driver) && !slot.libvirt_uri.empty()) {
    fail("libvirt_uri is for the drivers kvm, qemu and xen");
  }
  if (slot.network.bridge.empty()) return;
  if (!is_virtual_machine(slot.driver))
    fail("bridge is for the drivers kvm and qemu: this slot uses the host's network");
  if (slot.driver == DriverKind::xen) fail("Xen's guests cannot join a bridge; use the driver kvm");
}

HostConfig bare_host() {
  // A twentieth stays with the host's own processes.
  const Bytes memory = os::physical_memory() / 20 * 19 / mebibyte * mebibyte;
  return {os::host_name(), static_cast<unsigned>(os::usable_cpus().size()), memory};
}

toml::table to_table(const SlotConfig& slot) {
  toml::table table{{"name", slot.name},
                    {"driver", name_of(slot.driver)},
                    {"priority", name_of(slot.priority)},
                    {"boot_timeout", format_duration(slot.boot_timeout)}};
  if (!slot.queue.empty()) table.insert("queue", slot.queue);
  if (!slot.properties.empty()) table.insert("properties", to_array(slot.properties));
  if (!slot.root.empty()) table.insert("root", slot.root.string());
  if (!slot.shared.empty()) table.insert("shared", to_array(slot.shared));
  if (!slot.files.empty()) table.insert("files", to_array(slot.files));
  if (!slot.libvirt_uri.empty()) table.insert("libvirt_uri", slot.libvirt_uri);
  write_image_keys(slot, table);
  write_network(slot.network, table);
  if (slot.priority != Priority::low) return table;
  table.insert("preempt", name_of(slot.preempt));
  table.insert("grace", format_duration(slot.grace));
  if (slot.warning_signal != 0) table.insert("warning_signal", ::sigabbrev_np(slot.warning_signal));
  table.insert("max_preempted", format_duration(slot.max_preempted));
  table.insert("page_out_timeout", format_duration(slot.page_out_timeout));
  return table;
}

}  // namespace

std::string_view name_of(DriverKind driver) { return name_in(driver_names, driver); }

DriverKind parse_driver(std::string_view text) { return choose<DriverKind>(driver_names, text); }

bool is_virtual_machine(DriverKind driver) {
  return driver != DriverKind::native && driver != DriverKind::lxc;
}

std::vector<os::Path> SlotConfig::shared_folders() const {
  if (!has_own_root() && (shared.empty() || !is_virtual_machine(driver))) return {"/"};
  if (!shared.empty()) return shared;
  std::vector<os::Path> usual{"/home", "/root", "/tmp", "/cvmfs"};
  std::erase_if(usual, [](const os::Path& folder) { return ::access(folder.c_str(), F_OK) != 0; });
  return usual;
}

SlotConfig SlotConfig::with_root(const os::Path& tree) const {
  SlotConfig slot = *this;
  slot.root = tree;
  std::erase(slot.shared, "/");
  return slot;
}

HostConfig default_config() {
  HostConfig host = bare_host();
  const std::string stem = host.name.substr(0, longest_name - std::string_view("-owner").size());
  host.slots = {{stem + "-owner", DriverKind::native, Priority::high, "owner"},
                {stem + "-guest", DriverKind::native, Priority::low}};
  for (SlotConfig& slot : host.slots) change_driver(slot, default_driver());
  return host;
}

HostConfig load_config(const os::Path& file) { return parse_config(os::read_file(file), file); }

HostConfig parse_config(std::string_view text, const os::Path& file) {
  const toml::table document = config::parse_toml(text, file);
  HostConfig host = bare_host();
  TableReader top(document, file);
  top.each_table("host", [&](TableReader& table) {
    table.text("name", [&](auto& value) { host.name = parse_name(value); });
    table.text("cpus", [&](auto& value) { host.cpus = parse_cpus(value); });
    table.text("memory", [&](auto& value) { host.memory = parse_memory(value); });
    table.text("sharing", [&](auto& value) { host.sharing = parse_sharing(value); });
    table.text("role", [&](auto& value) { host.role = choose<Role>(role_names, value); });
    table.text("ticket_directory",
               [&](auto& value) { host.ticket_directory = parse_path(value, file); });
    table.text("ticket_hook", [&](auto& value) { host.ticket_hook = parse_path(value, file); });
    read_network(table, host);
    read_image_keys(table, host);
    read_limit_keys(table, file, host);
    read_duty_keys(table, file, host);
    read_cluster_keys(table, file, host.clusters);
    table.forbid_the_rest();
  });
  top.each_table("slot", [&](TableReader& table) {
    const SlotConfig slot = read_slot(table, file);
    try {
      if (std::ranges::count(host.slots, slot.name, &SlotConfig::name) > 0)
        fail("another has this name");
      for (const SlotConfig& other : host.slots) {
        if (!slot.network.ip.empty() && slot.network.ip == other.network.ip)
          fail("{} has this address", other.name);
        if (!slot.network.mac.empty() && slot.network.mac == other.network.mac)
          fail("{} has this MAC address", other.name);
        if (slot.bootable && other.bootable)
          fail("{} is bootable already, and a host has one such slot", other.name);
      }
      check_driver(slot);
    } catch (const Error& error) {
      table.refuse(fmt::format("slot {}: {}", slot.name, error.what()));
    }
    host.slots.push_back(slot);
  });
  read_gpu_keys(top, file, host);
  top.forbid_the_rest();
  if (host.role == Role::login && !host.slots.empty())
    top.refuse("a login node runs no jobs; drop its role, or its [[slot]]");
  if (host.role == Role::compute && host.slots.empty())
    top.refuse("there is no [[slot]]; a host needs at least one");
  return host;
}

void apply_flags(HostConfig& config, const std::map<std::string, std::string>& flags) {
  for (const auto& [flag, value] : flags) {
    try {
      if (flag == "cpus") config.cpus = parse_cpus(value);
      if (flag == "memory") config.memory = parse_memory(value);
      if (flag == "preempt" &&
          std::ranges::count(config.slots, Priority::low, &SlotConfig::priority) == 0) {
        fail("the configuration has no low slot to preempt");
      }
      for (SlotConfig& slot : config.slots) {
        if (flag == "driver") change_driver(slot, parse_driver(value));
        if (flag == "preempt" && slot.priority == Priority::low)
          slot.preempt = parse_preempt_mode(value);
        check_driver(slot);
      }
    } catch (const Error& error) {
      fail("--{}: {}", flag, error.what());
    }
  }
}

void check_against_machine(const HostConfig& config) {
  check_limit_keys(config);
  check_duty_keys(config);
  check_gpu_keys(config);
  check_boot_scripts(config);
  check_cluster_keys(config.clusters);
  const auto is_missing = [](const std::string& interface) {
    return !interface.empty() && ::if_nametoindex(interface.c_str()) == 0;
  };
  if (is_missing(config.interface))
    fail("this host has no interface {}; `ip link` lists them", config.interface);
  for (const SlotConfig& slot : config.slots) {
    if (is_missing(slot.network.bridge))
      fail("slot {}: this host has no bridge {}; make it first", slot.name, slot.network.bridge);
    if (slot.driver == DriverKind::lxc && ::geteuid() != 0) {
      fail("slot {}: containers need root; use sudo, or the driver native", slot.name);
    }
    std::vector<os::Path> folders = slot.shared;
    if (!slot.root.empty()) folders.push_back(slot.root);
    for (const os::Path& folder : folders) {
      std::error_code error;
      if (is_directory(folder, error)) continue;
      if (error == std::errc::permission_denied && ::geteuid() == 0) {
        fail("slot {}: root may not reach {}, as on NFS that squashes it; share a folder above it",
             slot.name, folder.string());
      }
      fail("slot {}: {} is not a directory", slot.name, folder.string());
    }
    for (const os::Path& file : slot.files) {
      std::error_code ignored;
      if (!is_regular_file(file, ignored))
        fail("slot {}: {} is not a file; folders go in shared", slot.name, file.string());
    }
  }
}

std::string to_toml(const HostConfig& config) {
  toml::array slots;
  for (const SlotConfig& slot : config.slots) slots.push_back(to_table(slot));
  toml::table host{{"name", config.name},
                   {"cpus", config.cpus},
                   {"memory", format_size(config.memory)},
                   {"sharing", name_of(config.sharing)}};
  if (config.role != Role::compute) host.insert("role", name_in(role_names, config.role));
  if (config.ticket_directory != HostConfig().ticket_directory)
    host.insert("ticket_directory", config.ticket_directory.string());
  if (!config.ticket_hook.empty()) host.insert("ticket_hook", config.ticket_hook.string());
  write_network(config, host);
  write_image_keys(config, host);
  write_limit_keys(config, host);
  write_duty_keys(config, host);
  write_cluster_keys(config.clusters, host);
  toml::table document{{"host", host}};
  write_gpu_keys(config, document);
  if (!slots.empty()) document.insert("slot", slots);
  std::ostringstream text;
  text << document << '\n';
  return text.str();
}

}  // namespace sublet::hostd
