// sublet starts, stops and shows a cluster. Jobs are the business of TORQUE's commands.
#include "cli/sublet/commands.hpp"
#include "cli/sublet/output.hpp"
#include "cli/sublet/simulate.hpp"

namespace sublet::cli {
namespace {

void add_up(Command sublet) {
  const Command command =
      sublet.add("up", "Start a private cluster, or whichever of this machine's daemons is dead");
  const auto& dir = command.dir_option();
  std::map<std::string, const Command::Text*> options;
  const auto add = [&](const std::string& flag, const std::string& type, const std::string& help) {
    options[flag] = &command.option("--" + flag, type, help);
  };
  add("cpus", "N", "CPUs to offer; more than the machine has turns pinning off");
  add("memory", "SIZE", "Memory to offer, such as 16gb");
  add("driver", "NAME", "lxc (the default for root), native (for others), kvm, qemu or xen");
  add("preempt", "MODE",
      "What an owner's job does to guests: freeze (the default), throttle, save or requeue");
  add("config", "FILE", "A TOML file that describes the host and its slots");
  const bool& web = command.flag("--web", "Turn the web page on, and print its address");
  const bool& no_web = command.flag("--no-web", "Turn it off");
  command.footer(
      "Without --config the host has an owner's slot behind the queue `owner`, and a guests' slot\n"
      "behind the default queue `batch`. The directory remembers its settings.");
  command.action([&dir, options, &web, &no_web] {
    std::map<std::string, std::string> flags;
    for (const auto& [flag, value] : options) {
      if (*value) flags[flag] = **value;
    }
    if (web && no_web) fail(Fault::usage, "give --web or --no-web, not both");
    if (web || no_web) check_web_may_switch(own_dir(dir));
    up(own_dir(dir), flags);
    apply_web(own_dir(dir), web || no_web ? std::optional(web) : std::nullopt);
  });
}

void add_down(Command sublet) {
  const Command command =
      sublet.add("down", "Stop this machine's daemons and slots; its running jobs are requeued");
  command.action([&dir = command.dir_option()] { down(found_dir(dir)); });
}

void add_status(Command sublet) {
  const Command command = sublet.add("status", "Show the hosts, their slots, and who holds what");
  command.action(
      [&dir = command.dir_option(), &json = command.json_flag()] { status(found_dir(dir), json); });
}

void add_doctor(Command sublet) {
  const Command command =
      sublet.add("doctor", "Check this machine, and say what each gap costs and how to close it");
  command.action([&json = command.json_flag()] { doctor(json); });
}

void declare(Command sublet) {
  sublet.footer(
      "Jobs are handled by TORQUE's commands: qsub, qstat, qdel, pbsnodes, qmgr and the rest.\n"
      "Every command finds the cluster through SUBLET_DIR. Without it, root's cluster is in\n"
      "/var/lib/sublet, and anyone else's own in ~/.local/state/sublet.");
  add_up(sublet);
  add_down(sublet);
  add_status(sublet);
  add_slot_commands(sublet);
  add_joining_commands(sublet);
  add_host_commands(sublet);
  add_reclaim_commands(sublet);
  add_reboot_command(sublet);
  add_relay_commands(sublet);
  add_source_commands(sublet);
  add_why_command(sublet);
  add_maintenance_commands(sublet);
  add_usage_command(sublet);
  add_token_command(sublet);
  add_simulate_command(sublet);
  add_image_making_commands(sublet);
  add_image_commands(sublet);
  add_cluster_commands(sublet);
  add_network_commands(sublet);
  add_volume_commands(sublet);
  add_import_command(sublet);
  add_backup_commands(sublet);
  add_doctor(sublet);
}

}  // namespace
}  // namespace sublet::cli

int main(int argc, char** argv) try {
  sublet::cli::hand_over_simulation({argv, argv + argc});
  return sublet::cli::Command::run(
      argc, argv, "Sublet lends machines to guests, and gives them back to their owners at once.",
      sublet::cli::declare);
} catch (const std::exception& error) {
  sublet::cli::warn(error.what());
  return 1;
}
