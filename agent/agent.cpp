#include "agent/agent.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ctime>

#include "agent/cgroup_enclosure.hpp"
#include "agent/process_tree.hpp"
#include "common/os/machine.hpp"
#include "common/wire/convert.hpp"
#include "common/wire/versions.hpp"

namespace sublet::agent {
namespace {

void set_clock(std::chrono::nanoseconds since_epoch) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(since_epoch);
  const timespec now{seconds.count(), (since_epoch - seconds).count()};
  if (::clock_settime(CLOCK_REALTIME, &now) != 0) os::fail_errno("cannot set the clock");
}

// The other jobs, and in a container the slot itself, would die with the agent.
void survive(const wire::Callback& action) {
  try {
    action();
  } catch (const std::exception& error) {
    os::write_all(STDERR_FILENO, fmt::format("sublet-agent: {}\n", error.what()));
  }
}

}  // namespace

Agent::Agent(wire::EventLoop& loop, os::Path spool, os::Cgroup job_cgroups)
    : loop_(loop),
      spool_(std::move(spool)),
      job_cgroups_(std::move(job_cgroups)),
      instance_(os::random_number()),
      lease_(loop) {
  os::make_directory(spool_, 0711);
}

void Agent::serve(os::Fd link, wire::Framing framing, wire::Callback on_close) {
  const auto on_message = [this](const std::string& bytes) {
    survive([&] {
      if (pb::ToAgent order; order.ParseFromString(bytes)) obey(order);
    });
  };
  const auto on_lost = [this, on_close = std::move(on_close)] {
    is_linked_ = false;
    on_server_away();
    on_close();
  };
  link_.emplace(loop_, std::move(link), framing,
                wire::Channel::Handlers{on_message, on_lost, framing == wire::Framing::stream});
}

void Agent::obey(const pb::ToAgent& order) {
  is_linked_ = true;
  if (order.has_greet()) return greet(order.greet());
  if (order.has_set_clock_ns()) return set_clock(std::chrono::nanoseconds(order.set_clock_ns()));
  if (order.has_lease_ms()) return renew_lease(std::chrono::milliseconds(order.lease_ms()));
  if (order.has_launch()) return launch(order);
  if (order.has_shut_down()) return loop_.stop();
  if (order.has_job_reply() && !order.job_reply().has_run()) return on_server_away();
  const auto job =
      jobs_.find(wire::to_model(order.has_job_reply() ? order.job_reply().run() : order.run()));
  if (job == jobs_.end()) return;
  if (order.has_forget()) {
    jobs_.erase(job);
  } else {
    job->second->obey(order);
  }
}

void Agent::renew_lease(std::chrono::milliseconds length) {
  for (const auto& [run, job] : jobs_) job->on_lease_renewed();
  lease_.start(length, [this] {
    for (const auto& entry : jobs_) survive([&] { entry.second->on_lease_run_out(); });
  });
}

void Agent::on_server_away() {
  for (const auto& [run, job] : jobs_) job->on_server_away();
}

void Agent::greet(const pb::ToAgent::Greet& greeting) {
  on_server_away();  // another daemon may have taken their requests
  pb::FromAgent message;
  pb::FromAgent::Snapshot& snapshot = *message.mutable_snapshot();
  snapshot.set_version(wire::base_protocol);
  snapshot.set_latest_protocol(wire::latest_protocol);
  snapshot.set_nonce(greeting.nonce());
  snapshot.set_instance(instance_);
  for (const auto& [run, job] : jobs_) *snapshot.add_runs() = job->report();
  send(message);
}

void Agent::launch(const pb::ToAgent& order) {
  std::vector<os::Fd> descriptors = link_->take_descriptors(order.launch().descriptor_count());
  if (descriptors.size() != order.launch().descriptor_count())
    fail("a job came without its cgroups");
  const RunId run = wire::to_model(order.run());
  const auto make_enclosure = [&]() -> std::unique_ptr<Enclosure> {
    if (job_cgroups_.empty()) return std::make_unique<ProcessTree>();
    return std::make_unique<CgroupEnclosure>(job_cgroups_.child("run-" + to_string(run)),
                                             order.launch());
  };
  if (!jobs_.contains(run)) {
    jobs_.emplace(
        run, std::make_unique<Job>(loop_, order, spool_, std::move(descriptors), make_enclosure,
                                   [this](const pb::FromAgent& message) { return send(message); }));
  }
  jobs_.at(run)->send_report();
}

void Agent::reap() {
  int status = 0;
  rusage usage{};
  for (pid_t child = 0; (child = ::wait4(-1, &status, WNOHANG, &usage)) > 0;) {
    for (const auto& [run, job] : jobs_) job->reaped(child, status, usage);
  }
}

// What is said while the host daemon is away reaches it in the next snapshot.
bool Agent::send(const pb::FromAgent& message) {
  if (is_linked_) link_->send(message);
  return is_linked_;
}

}  // namespace sublet::agent
