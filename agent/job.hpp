#pragma once

#include <sys/resource.h>

#include <memory>
#include <span>

#include "agent/command_relay.hpp"
#include "agent/enclosure.hpp"
#include "agent/job_process.hpp"
#include "agent/staging.hpp"
#include "common/wire/poller.hpp"

namespace sublet::agent {

// One run inside the slot, from its launch until the host daemon has collected its result.
class Job {
 public:
  using MakeEnclosure = std::function<std::unique_ptr<Enclosure>()>;
  // Returns false if the host daemon is away. Never called from the constructor.
  using Send = std::function<bool(const pb::FromAgent&)>;

  // Starts the job, or records why it cannot start. It joins the cgroups behind `descriptors`, or
  // if there are none gets an enclosure.
  Job(wire::EventLoop& loop, const pb::ToAgent& order, const os::Path& spool,
      std::vector<os::Fd> descriptors, const MakeEnclosure& make_enclosure, Send send);
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  void obey(const pb::ToAgent& order);
  // Told of every child that the agent reaps.
  void reaped(pid_t child, int wait_status, const rusage& usage);

  void on_lease_run_out();
  void on_lease_renewed();
  void on_server_away();

  pb::AgentRun report() const;
  void send_report(bool braked = false) const;

 private:
  // A child that does something as the user, and may say why it failed.
  struct Errand {
    pid_t child = 0;
    os::Fd failure;
  };

  void start(wire::EventLoop& loop, std::span<const os::Fd> entrances);
  void await_services();
  void admit(const pb::Membership& membership);
  void on_script_ended(int wait_status, const rusage& usage);
  Errand run_as_user(const std::function<void()>& errand) const;
  void deliver();

  pb::ToAgent::Launch launch_;
  JobFiles files_;
  Staging staging_;
  Send send_;
  std::optional<CommandRelay> commands_;
  std::unique_ptr<Enclosure> enclosure_;
  os::Fd brake_;
  bool braked_ = false;
  wire::Poller emptying_;
  Errand script_;
  std::string said_;  // by the script's process, so far
  std::optional<wire::Watch> starting_services_;
  std::uint64_t membership_version_ = 0;
  Errand last_words_;
  Errand delivery_;
  std::optional<std::string> delivery_error_;  // once it is over
  Bytes largest_process_ = 0;  // the only figure for a job that ended between two looks
  pb::AgentRun state_;
  std::chrono::milliseconds ended_at_{};
};

}  // namespace sublet::agent
