#pragma once

#include <span>
#include <stop_token>

#include "vm-slots/guest/boot_files.hpp"
#include "vm-slots/libvirt/daemon.hpp"
#include "vm-slots/libvirt/domain_xml.hpp"

namespace sublet::vm {

// Xen's 9p server does everything as root, and cannot export a directory read-only.
constexpr bool can_confine(Hypervisor hypervisor) { return hypervisor != Hypervisor::xen; }

// A slot's virtual machine, with a subclass for what differs between hypervisors. Calls block and
// throw. They come from one thread, but for those in the last group, which any thread may make.
class Machine {
 public:
  Machine(driver::SlotSpec spec, Hypervisor hypervisor, Connection::OnEvent on_event);
  virtual ~Machine() = default;

  void boot();
  // Ends it, and removes everything but its console.
  void remove();
  virtual bool is_running() = 0;
  // To the agent of a machine that runs.
  virtual os::Fd open_link() = 0;
  // Connects to libvirt if the connection is not up, to hear events and to be quick when needed.
  void stay_connected() { daemon_.connection(); }
  void set_pace(driver::Pace pace);
  bool is_paused() { return domain().is_paused(); }
  void plug(std::span<const std::string> addresses, bool in);

  // Where it can, makes the call in progress return soon, at the cost of the machine.
  virtual void interrupt() const {}
  virtual os::Fd open_console(driver::Console console) const;
  virtual Bytes resident_memory() const = 0;
  virtual bool can_move_memory_out() const = 0;
  virtual void move_memory_out(const std::stop_token& stop) const = 0;
  // Gives back what an idle machine does not give back by itself.
  virtual void shrink(const std::stop_token& /*stop*/) const {}
  virtual std::string remark() const = 0;
  os::Path console_path() const { return spec_.directory / "console.log"; }
  os::Path qemu_log_path() const { return daemon_.qemu_log_path(name_); }

 protected:
  // Leaves the domain paused before its first instruction.
  virtual void create() = 0;
  // Also clears away what create() made. Accepts a machine that is gone, or half made.
  virtual void destroy() = 0;
  // To this share of one CPU. 0 lifts the limit.
  virtual void limit_cpu(Domain& domain, unsigned percent) = 0;

  Domain domain();
  std::optional<Domain> find_domain();
  DomainLayout layout() const;
  // In a directory whose path is short, and which exists wherever libvirtd runs.
  os::Path channel_path() const { return "/run/libvirt/" + name_ + ".agent"; }

  const driver::SlotSpec spec_;
  const BootFiles boot_files_;
  const std::string name_;
  Daemon daemon_;

 private:
  void set_throttled(Domain& domain, bool throttled);

  const Hypervisor hypervisor_;
  std::optional<bool> throttled_;  // not known of a machine that was adopted
};

}  // namespace sublet::vm
