#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "cli/sublet/commands.hpp"
#include "cli/sublet/daemons.hpp"
#include "cli/sublet/output.hpp"
#include "common/model/size.hpp"
#include "common/model/text.hpp"
#include "common/os/pid_file.hpp"
#include "common/os/process.hpp"
#include "common/wire/client.hpp"

namespace sublet::cli {
namespace {

using namespace std::chrono_literals;

constexpr auto patience_for_daemons = 30s;
constexpr auto patience_for_remote_server = 10s;

using Host = pb::ClusterStatus::Host;

// The one that reaches the server through the socket in its directory.
std::optional<Host> local_host(wire::Client& client) {
  pb::Request request;
  request.mutable_status();
  const pb::Reply reply = client.call(request);
  for (const Host& host : reply.status().hosts()) {
    if (host.connected() && host.description().link_address().empty()) return host;
  }
  return std::nullopt;
}

// The local host once it has said itself that its slots have booted; nothing while a daemon is
// away. The server alone might not yet know that the host daemon has just been killed.
std::optional<Host> local_host_when_ready(const os::ClusterDir& dir) {
  wire::Client client(dir);
  try {
    const auto before = local_host(client);
    if (!before) return std::nullopt;
    for (const pb::SlotDescription& slot : before->description().slots()) {
      if (slot.bootable()) continue;  // it boots when the server has an image for it
      pb::Request await;
      await.mutable_slot_command()->set_slot(slot.name());
      client.call(await);
    }
    return local_host(client);
  } catch (const wire::Unreachable&) {
    return std::nullopt;
  } catch (const Error& error) {
    if (error.fault() != Fault::host_down) throw;
    return std::nullopt;
  }
}

Host start_local_host(const os::ClusterDir& dir) {
  const auto deadline = std::chrono::steady_clock::now() + patience_for_daemons;
  for (;;) {
    start_server(dir);
    start_hostd(dir);
    if (auto host = local_host_when_ready(dir)) return std::move(*host);
    if (std::chrono::steady_clock::now() > deadline) {
      fail("the host daemon has not reached the server; see {} and {}", dir.hostd_log().string(),
           dir.server_log().string());
    }
    std::this_thread::sleep_for(2ms);
  }
}

// Its root may be nobody to the server, so the news comes from the host daemon. A boot has its own
// deadline.
void start_joined_host(const os::ClusterDir& dir) {
  if (has_server(dir)) start_server(dir);
  start_hostd(dir);
  auto deadline = std::chrono::steady_clock::now() + patience_for_remote_server;
  for (;; std::this_thread::sleep_for(5ms)) {
    const std::string news(trim(os::try_read_file(dir.host_link()).value_or("")));
    const auto colon = news.find(": ");
    const std::string reason = colon == std::string::npos ? "no answer" : news.substr(colon + 2);
    if (!os::pid_file_holder(dir.hostd_pid()))
      fail("the host daemon has ended: {}", os::last_lines(dir.hostd_log(), 5));
    if (news == "ready") return;
    if (news.starts_with("failed")) fail("{}", reason);
    const auto now = std::chrono::steady_clock::now();
    if (news == "booting") deadline = now + patience_for_remote_server;
    if (now > deadline)
      fail(Fault::host_down, "the host daemon runs and keeps trying, but: {}", reason);
  }
}

// Whoever ran `sudo sublet up` expects to be an owner under their own name too.
void admit_sudo_user(const os::ClusterDir& dir) {
  const char* user = std::getenv("SUDO_USER");
  if (::geteuid() != 0 || user == nullptr || !is_plain_name(user)) return;
  pb::Request request;
  pb::Manage& command = *request.mutable_manage();
  command.set_verb(pb::Manage::SET);
  command.set_kind(pb::Manage::QUEUE);
  command.set_name("owner");
  pb::Manage::Change& change = *command.add_changes();
  change.set_attribute("acl_users");
  change.set_value(user);
  wire::Client(dir).call(request);
}

void warn_if_closed_to_others(const os::ClusterDir& dir) {
  for (os::Path path = dir.path(); ::geteuid() == 0 && path.has_relative_path();
       path = path.parent_path()) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || (status.st_mode & S_IXOTH) != 0) continue;
    return warn(
        fmt::format("other users cannot submit, because they may not enter {}", path.string()));
  }
}

// Nobody can replace another's entry in a sticky directory, but anybody can add one to it.
void warn_if_open_to_others(const os::ClusterDir& dir) {
  if (::geteuid() != 0) return;
  const char* sudo_uid = std::getenv("SUDO_UID");
  const std::uint64_t starter = parse_unsigned(sudo_uid == nullptr ? "" : sudo_uid).value_or(0);
  const os::Path real = canonical(dir.path());
  for (const os::Path& start : {real, dir.path().parent_path()}) {
    for (os::Path path = start; path.has_relative_path(); path = path.parent_path()) {
      struct stat status{};
      if (::stat(path.c_str(), &status) != 0) continue;
      const bool is_sticky = path != real && (status.st_mode & S_ISVTX) != 0;
      const bool is_writable = (status.st_mode & (S_IWGRP | S_IWOTH)) != 0 && !is_sticky;
      if (!is_writable && (status.st_uid == 0 || status.st_uid == starter)) continue;
      return warn(fmt::format(
          "other users can change {}, and through the cluster's files become root; choose a --dir "
          "that only root can change",
          path.string()));
    }
  }
}

// systemd stops a user's manager, and every scope beneath it, when that user's last login ends.
void warn_if_bound_to_login(const os::ClusterDir& dir) {
  const std::string manager = fmt::format("/user@{}.service/", ::geteuid());
  if (os::read_file(dir.host_incarnation()).find(manager) == std::string::npos) return;
  const auto loginctl = os::find_program("loginctl");
  if (!loginctl) return;
  const std::string user = std::to_string(::geteuid());
  if (os::run({{*loginctl, "show-user", "--property=Linger", user}}).output == "Linger=no\n")
    warn("the cluster and its jobs end when you log out, unless you run `loginctl enable-linger`");
}

void report(const os::ClusterDir& dir, const Host& host) {
  const pb::HostDescription& description = host.description();
  std::vector<std::string> slots;
  for (const pb::SlotDescription& slot : description.slots()) {
    slots.push_back(fmt::format("{} ({}, {}{})", slot.name(), slot.driver(), slot.priority(),
                                slot.bootable() ? ", bootable" : ""));
  }
  print(fmt::format("Sublet is up in {}: {} CPUs and {} in the slots {}.\n", dir.path().string(),
                    description.cpus(), approximate_size(description.memory()), join(slots, ", ")));
  hint_at_directory(dir);
  for (const std::string& warning : description.warnings()) warn(warning);
  for (const auto& slot : host.slots()) {
    if (!slot.report().note().empty() && slot.report().state() != "booting")
      warn(fmt::format("slot {}: {}", slot.report().name(), slot.report().note()));
  }
  warn_if_closed_to_others(dir);
  warn_if_open_to_others(dir);
  warn_if_bound_to_login(dir);
}

void report_joined(const os::ClusterDir& dir) {
  if (has_server(dir)) report_waiting_server(dir);
  print(fmt::format("Sublet is up in {}, and the server has accepted this host.\n",
                    dir.path().string()));
  hint_at_directory(dir);
  warn_if_closed_to_others(dir);
  warn_if_open_to_others(dir);
  warn_if_bound_to_login(dir);
}

void up_server_alone(const os::ClusterDir& dir, const Flags& flags) {
  if (!flags.empty()) {
    fail("--{} is for a host, and {} holds only a server; `sublet host join` adds this machine",
         flags.begin()->first, dir.path().string());
  }
  const os::Fd lock = lock_cluster(dir);
  start_server(dir);
  if (!report_waiting_server(dir))
    print(fmt::format("The server is up in {}.\n", dir.path().string()));
  hint_at_directory(dir);
  warn_if_open_to_others(dir);
}

}  // namespace

void bring_up(const os::ClusterDir& dir, const std::string& config) {
  check_config_may_apply(dir, config);
  const auto previous = os::try_read_file(dir.host_config());
  const bool was_up = host_is_up(dir);
  if (previous != config && (!was_up || !previous)) {
    os::replace_file(dir.host_config(), config, 0644);
  } else if (previous != config) {
    warn(fmt::format("{} has been edited; `sublet host reload` applies it, or says why it cannot",
                     dir.host_config().string()));
  }
  try {
    if (!dir.host_has_joined()) return report(dir, start_local_host(dir));
    start_joined_host(dir);
    report_joined(dir);
  } catch (const Error& error) {
    // A host that had been up may have jobs, and one that waits for its server will get some.
    if (was_up || error.fault() == Fault::host_down) throw;
    if (!exists(dir.server_config())) stop_server(dir);
    stop_host(dir);
    if (previous) {
      os::replace_file(dir.host_config(), *previous, 0644);
    } else if (!dir.host_has_joined()) {  // a member's name is in it
      std::filesystem::remove(dir.host_config());
    }
    throw;
  }
}

void up(const os::ClusterDir& dir, const Flags& flags) {
  if (!has_host(dir)) return up_server_alone(dir, flags);
  const std::string config = checked_config(dir, flags);
  const os::Fd lock = make_and_lock_cluster(dir);
  const bool is_new = !exists(dir.host_config()) && !dir.host_has_joined();
  bring_up(dir, config);
  if (is_new && !flags.contains("config")) admit_sudo_user(dir);
}

}  // namespace sublet::cli
