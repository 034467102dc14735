// What the host daemon asks of a back end. One driver object serves one slot.
//
// Calls never block and never throw. Each completion is called once, on the event loop and in a
// later turn, unless the driver is destroyed first. The caller keeps the deadlines: it may call
// stop() at any time, which makes the calls before it complete too. Destroying a driver leaves its
// slot running, for the next daemon to adopt.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/driver/guest_network.hpp"
#include "common/model/size.hpp"
#include "common/os/cgroup.hpp"
#include "common/wire/event_loop.hpp"
#include "common/wire/framing.hpp"

namespace sublet::driver {

// The one user of a slot whose root that user may have made. Nothing in such a slot, not even its
// root, has more rights over the host's files than this user has.
struct Tenant {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

// A whole disk with a system of its own, and no agent.
struct Disk {
  os::Path image;  // raw, and never written to
  bool uefi = false;
  bool emulated_devices = false;
  std::map<std::string, std::string> seed;  // cloud-init's files; none if it is not used
};

struct SlotSpec {
  std::string name;
  os::Path directory;  // the slot's own, for state that must survive the daemon
  // For the slot's own processes, such as the agent or QEMU. Not yet made, and empty if the host
  // has no cgroups. A virtual machine in a low slot inherits idle CPU priority from it.
  os::Cgroup cgroup;
  os::Path root;  // a directory tree, which is never written to; empty for the host's own
  std::vector<os::Path> shared_folders;  // of the host, at the same paths; "/" is all of it
  std::vector<os::Path> files;           // of the host, copied into a root of its own at boot
  // Of the host. Run in order, as root inside a root of its own, before the agent takes jobs.
  std::vector<os::Path> boot_scripts;
  std::optional<Tenant> tenant;
  // For a container of a sealed cluster, which is given nothing of the site's but its volume: the
  // first of the host's ids that stand for its own. Otherwise 0.
  uid_t sealed_ids = 0;
  os::Path volume;
  GuestNetwork network;

  // For containers on a host with cards: its nodes, of which the missing ones are passed over, and
  // what a root of its own needs of their drivers besides NVIDIA's libraries.
  std::vector<os::Path> devices;
  std::vector<os::Path> driver_libraries;

  // For virtual machines.
  unsigned cpus = 1;
  Bytes memory = 0;           // what jobs may claim together
  bool saves_memory = false;  // its memory must be able to leave, even on a host with no swap
  std::string libvirt_uri;    // empty: the driver chooses
  std::optional<Disk> disk;   // instead of a root
};

struct Capabilities {
  // The slot's processes are the host's, so the host daemon can keep jobs in cgroups of its own.
  bool shares_kernel = true;
  wire::Framing framing = wire::Framing::stream;
  bool confines = false;  // it can boot a slot that has a tenant, on this host
  bool has_agent = true;  // without one, a Contact has no link
};

// The outcome of looking for a slot, or of starting one.
struct Contact {
  bool running = false;
  os::Fd link;        // to the agent of a slot that runs, which may still be booting
  std::string error;  // why a boot failed, or why it is not known whether the slot runs
};

// An empty error is success.
using Done = std::function<void(const std::string& error)>;

enum class Console { serial, vnc };

enum class Pace { full, throttled, frozen };

// A throttled job or machine gets this share of one CPU: enough to keep its connections alive.
constexpr unsigned throttled_cpu_percent = 5;

// The extra calls of a slot that has a kernel of its own, and so stops and moves as a whole.
class VirtualMachine {
 public:
  virtual ~VirtualMachine() = default;

  // Calls take effect in order, and repeating one is harmless. A pace other than `frozen` first
  // cancels a move_memory_out, or undoes it.
  virtual void set_pace(Pace pace, Done done) = 0;

  // What the machine holds of the host's memory. Cheap, like the next.
  virtual Bytes resident_memory() const = 0;
  virtual bool can_move_memory_out() const = 0;
  // For a frozen machine. Succeeds only if the memory was seen to leave; a failure harms nothing.
  virtual void move_memory_out(Done done) = 0;

  // Whether the machine has jobs. One without shrinks to a sliver of memory.
  virtual void set_busy(bool busy) = 0;

  // Plugs the host's PCI functions in by VFIO, or out. Repeating either is harmless, and a machine
  // that is off has none.
  virtual void plug(std::vector<std::string> addresses, bool in, Done done) = 0;

  // A connection to a console of a machine that runs from a disk. Unlike the rest, it throws.
  virtual os::Fd open_console(Console console) const = 0;
};

class SlotDriver {
 public:
  using OnContact = std::function<void(Contact)>;

  virtual ~SlotDriver() = default;

  virtual Capabilities capabilities() const = 0;
  // Null unless the slot has its own kernel.
  virtual VirtualMachine* machine() { return nullptr; }

  // Links to the slot if it runs already, and changes nothing. Also called after a link breaks, to
  // learn whether the slot went with it.
  virtual void adopt(OnContact done) = 0;
  // Starts a slot that is stopped, from a clean state.
  virtual void boot(OnContact done) = 0;
  // Ends the slot in whatever state it is, and leaves no process, mount or cgroup of it.
  virtual void stop(Done done) = 0;

  // After a boot that has ended by itself: whether it got far enough for its root to be to blame.
  virtual bool has_tried_root() const { return true; }
  // Where the slot's console and its agent's complaints are written.
  virtual os::Path console_path() const = 0;
  // What an administrator should know of a slot that works, such as that it is emulated.
  virtual std::string remark() const { return ""; }

  // Set by the host daemon. A driver calls it if it learns that the slot has ended by itself, in
  // case the link does not show that.
  std::function<void(const std::string& why)> on_ended;
};

}  // namespace sublet::driver
