#pragma once

#include <string>

#include "common/os/file.hpp"

namespace sublet::vm {

// A libvirtd for QEMU that is found through one directory, and outlives its starter. The object
// holds no state of the daemon's, so any thread may kill it.
class PrivateDaemon {
 public:
  // libvirt's filter of system calls would keep QEMU from giving up root.
  enum class Sandbox { libvirts, guests_own };

  // `network` is the namespace with the bridge that a guest is to join. Without one it sees none.
  explicit PrivateDaemon(os::Path directory, os::Path network = {},
                         Sandbox sandbox = Sandbox::libvirts)
      : directory_(std::move(directory)), network_(std::move(network)), sandbox_(sandbox) {}

  // Returns once it listens. One that is started again takes over the guests of the last.
  void ensure_running() const;
  // Its guests live on.
  void kill() const;
  // Kills it with its guests, and deletes everything but its logs and its cache of what QEMU can
  // do.
  void remove() const;

  os::Path socket_path() const { return directory_ / "run/libvirt-sock"; }
  os::Path pid_path() const { return directory_ / "libvirtd.pid"; }
  os::Path qemu_log_path(const std::string& domain) const {
    return directory_ / "log/qemu" / (domain + ".log");
  }

 private:
  void configure() const;
  void start() const;

  os::Path directory_;
  os::Path network_;
  Sandbox sandbox_;
};

}  // namespace sublet::vm
