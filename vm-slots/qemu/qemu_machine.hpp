#pragma once

#include "vm-slots/disk/disk_files.hpp"
#include "vm-slots/machine.hpp"

namespace sublet::vm {

// Under KVM or emulated. QEMU's locked pid file tells whether it runs, so it can be adopted,
// measured and ended while libvirtd is away.
class QemuMachine final : public Machine {
 public:
  QemuMachine(driver::SlotSpec spec, Hypervisor hypervisor, Connection::OnEvent on_event);

  bool is_running() override { return process().has_value(); }
  os::Fd open_link() override;

  os::Fd open_console(driver::Console console) const override;
  void interrupt() const override;
  Bytes resident_memory() const override;
  bool can_move_memory_out() const override;
  void move_memory_out(const std::stop_token& stop) const override;
  void shrink(const std::stop_token& stop) const override;
  std::string remark() const override;

 private:
  void create() override;
  void destroy() override;
  void limit_cpu(Domain& domain, unsigned percent) override;

  pb::BootPlan write_boot_files() const;
  os::Path console_socket(driver::Console console) const;
  std::optional<pid_t> process() const;
  pid_t running_process() const;
  void kill() const;
  void enter_cgroup() const;
  os::Fd connect_to(const os::Path& channel) const;
  void start_file_server(const pb::BootPlan& plan) const;
  bool try_reserve_ram_file(Bytes size) const;
  bool has_ram_file() const;

  os::Path files_channel_path() const { return channel_path().replace_extension("files"); }
  os::Path pid_path() const { return spec_.directory / "qemu.pid"; }
  os::Path ram_path() const { return spec_.directory / "ram"; }
  // Says why a machine that should have a RAM file has none.
  os::Path ram_excuse_path() const { return spec_.directory / "no-ram-file"; }

  const DiskFiles disk_files_;
  const std::optional<std::string> obstacle_to_kvm_;
  const bool emulated_;
};

}  // namespace sublet::vm
