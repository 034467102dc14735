#pragma once

#include <string>

#include "common/os/file.hpp"

namespace sublet::vm {

// A libvirtd for QEMU that is found through one directory, and outlives its starter. The object
// holds no state of the daemon's, so any thread may kill it.
class PrivateDaemon {
 public:
  // `network` is the namespace with the bridge that a guest is to join. Without one it sees none.
  explicit PrivateDaemon(os::Path directory, os::Path network = {})
      : directory_(std::move(directory)), network_(std::move(network)) {}

  // Returns once it listens. One that is started again takes over the guests of the last.
  void ensure_running() const;
  // Its guests live on.
  void kill() const;
  // Kills it with its guests, and deletes everything but its logs and its cache of what QEMU can
  // do.
  void remove() const;

  os::Path socket_path() const { return directory_ / "run/libvirt-sock"; }
  os::Path pid_path() const { return directory_ / "libvirtd.pid"; }

 private:
  void configure() const;
  void start() const;

  os::Path directory_;
  os::Path network_;
};

}  // namespace sublet::vm
