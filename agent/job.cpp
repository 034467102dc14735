#include "agent/job.hpp"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>

#include "agent/household.hpp"
#include "agent/node.hpp"
#include "agent/output_sender.hpp"
#include "agent/site.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "common/os/process.hpp"
#include "common/wire/convert.hpp"

namespace sublet::agent {
namespace {

// The first byte that a job's process writes to the agent: whatever follows is why it failed.
constexpr std::string_view in_cgroups = "+";

std::chrono::milliseconds cpu_time_in(const rusage& usage) {
  return std::chrono::milliseconds((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
                                   (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000);
}

os::Pipe make_failure_pipe() {
  os::Pipe failure = os::make_pipe();
  os::set_nonblocking(failure.read.get());
  return failure;
}

[[noreturn]] void exit_with(const os::Pipe& failure, const std::exception& error) {
  os::write_all(failure.write.get(), std::string_view(error.what()).substr(0, PIPE_BUF));
  ::_exit(1);
}

void choose_group(pb::ToAgent::Launch& launch) {
  const std::string& group = launch.program().group();
  pb::Account& account = *launch.mutable_account();
  if (group.empty()) return;
  const auto index =
      std::ranges::find(account.group_names(), group) - account.group_names().begin();
  if (index >= std::min(account.group_names_size(), account.groups_size()))
    fail("{} is not in the group {} on this host", account.name(), group);
  account.set_gid(account.groups(static_cast<int>(index)));
}

// `other` may be -1.
void close_all_but_these(int one, int other) {
  const int low = std::min(one, other);
  if (low > STDERR_FILENO + 1) ::close_range(STDERR_FILENO + 1, low - 1, 0);
  os::close_all_but(std::max(one, other), std::max(low, STDERR_FILENO) + 1);
}

}  // namespace

Job::Job(wire::EventLoop& loop, const pb::ToAgent& order, const os::Path& spool,
         std::vector<os::Fd> descriptors, const MakeEnclosure& make_enclosure, Send send)
    : launch_(order.launch()),
      files_(launch_, spool / to_string(wire::to_model(order.run()))),
      staging_(launch_, files_),
      send_(std::move(send)),
      emptying_(loop) {
  *state_.mutable_run() = order.run();
  if (!launch_.brake().empty() && !descriptors.empty()) {
    brake_ = std::move(descriptors.back());
    descriptors.pop_back();
  }
  try {
    if (launch_.has_own_root()) introduce(launch_.account());
    choose_group(launch_);

    files_.create();
    admit(launch_.membership());
    commands_.emplace(loop, files_.directory(),
                      launch_.has_membership() ? nullptr : &launch_.account(),
                      [this](std::uint64_t id, uid_t asker, const std::string& request) {
                        pb::FromAgent message;
                        *message.mutable_job_call()->mutable_run() = state_.run();
                        message.mutable_job_call()->set_id(id);
                        message.mutable_job_call()->set_uid(asker);
                        message.mutable_job_call()->set_message(request);
                        return send_(message);
                      });
    if (descriptors.empty()) enclosure_ = make_enclosure();
    start(loop, descriptors);
  } catch (const std::exception& error) {
    state_.set_start_failure(error.what());
    state_.set_ended(true);
    ended_at_ = os::uptime();
  }
  launch_.clear_ticket();
  launch_.mutable_program()->clear_script();
  launch_.mutable_program()->clear_environment();
  launch_.mutable_program()->clear_parallel();
}

Job::~Job() {
  if (delivery_.child != 0) ::kill(delivery_.child, SIGKILL);
}

// Does not wait for the exec: the child may be frozen before it gets there.
void Job::start(wire::EventLoop& loop, std::span<const os::Fd> entrances) {
  Parallel parallel(launch_, files_.directory(), files_.node_file());
  os::Pipe failure = make_failure_pipe();
  const pid_t agent = ::getpid();
  try {
    script_.child = enclosure_ ? enclosure_->fork() : os::fork_into(entrances);
    if (script_.child == 0) {
      // Or a job that is frozen here would keep the slot's sockets open after the agent's death.
      failure.read = {};
      close_all_but_these(failure.write.get(), parallel.descriptor());
      os::write_all(failure.write.get(), in_cgroups);
      if (!launch_.is_node()) execute_job(launch_, files_, parallel);
      start_services(launch_, files_.directory());
      failure = {};
      keep_node();
    }
  } catch (const std::exception& error) {
    if (::getpid() == agent) throw;
    exit_with(failure, error);
  }
  script_.failure = std::move(failure.read);
  state_.set_session(script_.child);
  state_.set_task_port(parallel.port());
  parallel.close_descriptor();
  if (launch_.is_node()) {
    starting_services_.emplace(loop, script_.failure.get(), wire::Watch::For::reading,
                               [this] { await_services(); });
  }
}

// A node's process closes its pipe once the node serves.
void Job::await_services() {
  pollfd pipe{.fd = script_.failure.get(), .events = POLLIN};
  const bool is_closed = ::poll(&pipe, 1, 0) > 0 && (pipe.revents & POLLHUP) != 0;
  said_ += os::read_all(pipe.fd);
  if (!is_closed) return;
  starting_services_.reset();
  state_.set_serves(said_ == in_cgroups);
  send_report();
}

// Waits for it, since the next order may start a job of a new member's.
void Job::admit(const pb::Membership& membership) {
  if (membership.version() <= membership_version_) return;
  const Errand errand = run_as_user([&membership] { settle(membership); });
  int status = 0;
  if (::waitpid(errand.child, &status, 0) != errand.child || status != 0)
    fail("cannot make the members' accounts: {}", os::read_all(errand.failure.get()));
  membership_version_ = membership.version();
}

void Job::obey(const pb::ToAgent& order) {
  if (order.has_job_reply() && commands_) commands_->answer(order.job_reply());
  if (order.has_ticket() && !state_.ended()) files_.write_ticket(order.ticket());
  if (order.has_deliver()) deliver();
  if (order.has_membership()) admit(order.membership());
  if (order.has_last_words()) {
    last_words_ =
        run_as_user([&] { append_to_error_file(launch_.program(), files_, order.last_words()); });
  }
  if (!enclosure_) return;
  if (order.has_signal()) enclosure_->signal(order.signal());
  if (order.has_kill()) enclosure_->kill();
  if (order.has_measure()) send_report();
  if (order.has_set_pace()) {
    enclosure_->set_pace(static_cast<driver::Pace>(order.set_pace()));
    pb::FromAgent message;
    *message.mutable_pace_set() = order.run();
    send_(message);
  }
}

void Job::reaped(pid_t child, int wait_status, const rusage& usage) {
  if (child == script_.child) on_script_ended(wait_status, usage);
  if (child == last_words_.child) {
    last_words_ = {};  // if it failed, the job's comment carries the same words
    pb::FromAgent message;
    *message.mutable_last_words_written() = state_.run();
    send_(message);
  }
  if (child == delivery_.child) {
    delivery_error_ = os::read_all(std::exchange(delivery_, {}).failure.get());
    if (WIFSIGNALED(wait_status)) delivery_error_ = "its sender was killed";
    files_.drop_unused_stand_in();
    deliver();
  }
}

void Job::on_script_ended(int wait_status, const rusage& usage) {
  ended_at_ = os::uptime();
  starting_services_.reset();
  const std::string said = said_ + os::read_all(std::exchange(script_, {}).failure.get());
  if (WIFSIGNALED(wait_status)) {
    state_.set_exit_status(exit_status::signalled + WTERMSIG(wait_status));
  } else if (said == in_cgroups) {
    state_.set_exit_status(WEXITSTATUS(wait_status));
  } else {
    state_.set_start_failure(said.starts_with(in_cgroups)
                                 ? said.substr(in_cgroups.size())
                                 : "its process could not join its cgroup");
  }
  largest_process_ = usage.ru_maxrss * kibibyte;
  if (enclosure_) enclosure_->reaped(cpu_time_in(usage));
  emptying_.await([this] { return !enclosure_ || enclosure_->kill(); }, wire::Poller::forever,
                  [this](bool) {
                    files_.destroy_ticket();
                    files_.drop_unused_stand_in();
                    state_.set_ended(true);
                    send_report();
                  });
}

Job::Errand Job::run_as_user(const std::function<void()>& errand) const {
  os::Pipe failure = make_failure_pipe();
  if (const pid_t child = os::fork_into({}); child != 0) return {child, std::move(failure.read)};
  try {
    os::close_all_but(failure.write.get());
    become(launch_.account());
    errand();
  } catch (const std::exception& error) {
    exit_with(failure, error);
  }
  ::_exit(0);
}

// The order is repeated whenever the host daemon has been away.
void Job::deliver() {
  if (delivery_error_) {
    pb::FromAgent message;
    *message.mutable_delivered()->mutable_run() = state_.run();
    message.mutable_delivered()->set_error(*delivery_error_);
    send_(message);
  } else if (delivery_.child == 0) {
    delivery_ = run_as_user([this] {
      std::vector<std::string> failures = staging_.stage_out();
      for (std::string& failure : launch_.program().delivers_output()
                                      ? send_output(launch_.program(), files_)
                                      : std::vector<std::string>())
        failures.push_back(std::move(failure));
      if (!failures.empty()) fail("{}", join(failures, "; "));
    });
  }
}

// The host daemon would have done this by now, so it is dead or stuck.
void Job::on_lease_run_out() {
  if (!launch_.needs_lease() || state_.ended()) return;
  braked_ = true;
  if (brake_) os::write_all(brake_.get(), launch_.brake());
  if (enclosure_) enclosure_->set_pace(driver::Pace::frozen);
}

// Only the host daemon knows whether the job may go on.
void Job::on_lease_renewed() {
  if (std::exchange(braked_, false)) send_report(true);
}

void Job::on_server_away() {
  if (commands_) commands_->hang_up();
}

pb::AgentRun Job::report() const {
  pb::AgentRun report = state_;
  if (state_.ended()) report.set_ended_ms_ago((os::uptime() - ended_at_).count());
  if (enclosure_) *report.mutable_usage() = enclosure_->usage();
  if (largest_process_ > report.usage().peak_memory())
    report.mutable_usage()->set_peak_memory(largest_process_);
  return report;
}

void Job::send_report(bool braked) const {
  pb::FromAgent message;
  *message.mutable_run() = report();
  message.mutable_run()->set_braked(braked);
  send_(message);
}

}  // namespace sublet::agent
