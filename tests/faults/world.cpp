// What users, owners and bad luck do to the cluster.
#include "tests/faults/world.hpp"

#include "common/wire/convert.hpp"
#include "server-integration/batch/manage.hpp"

namespace sublet::faults {
namespace {

using server::Batch;
using server::Caller;

constexpr Milliseconds time_with_faults = 4min;
constexpr Milliseconds time_to_finish = 2h;
constexpr Milliseconds patience_of_qsub = 10s;

Caller root() { return {0, "root"}; }

void set_server(Batch& batch, const std::string& attribute, const std::string& value) {
  pb::Manage command;
  command.set_verb(pb::Manage::SET);
  command.add_changes()->set_attribute(attribute);
  command.mutable_changes(0)->set_value(value);
  manage(batch, command, root());
}

}  // namespace

World::World(std::uint64_t seed, Server::CrashPoint crash_point, bool is_traced)
    : time_(seed, is_traced), server_(time_, crash_point) {}

// Repeated until it is stored. The hosts come afterwards.
void World::set_up() {
  if (!hosts_.empty()) return;
  const auto configure = [](Batch& batch) {
    set_server(batch, "host_timeout", "40");
    set_server(batch, "keep_completed", "60");
    set_server(batch, "network_ids", "10-11");
    set_server(batch, "acl_roots", "root");
    pb::Image image;
    image.mutable_version()->set_name("system");
    image = batch.images().amended(image, {}, 0);
    image.mutable_version()->set_digest(std::string(64, 'a'));
    batch.images().put(image, true, "root");
  };
  server_.request(configure, [this] {
    for (unsigned count = hosts_.empty() ? 2 + time_.below(3) : 0; count > 0; --count)
      hosts_.emplace_back(time_, tally_, fmt::format("n{}", count),
                          std::bind_front(&Server::accept, &server_));
  });
  time_.after(1s, [this] { set_up(); });
}

void World::keep_doing(Milliseconds longest_pause, void (World::*action)()) {
  time_.after(time_.between(0ms, longest_pause), [=, this] {
    if (!time_.has_faults()) return;
    if (!hosts_.empty()) (this->*action)();
    keep_doing(longest_pause, action);
  });
}

// Its script is how many milliseconds it works.
pb::Submit World::next_job() {
  pb::Submit request;
  request.set_request_id(++requests_);
  pb::JobOptions& options = *request.mutable_options();
  options.set_name(fmt::format("job{}", requests_));
  options.set_submit_directory("/");
  const bool is_owners = time_.one_in(3);
  const bool is_cluster = !is_owners && time_.one_in(8);
  if (is_owners) options.set_queue("owner");
  std::string nodes = fmt::format("{}:ppn={}", time_.one_in(4) ? 2 : 1,
                                  1 + time_.below(time_.one_in(3) ? Host::cpus : 2));
  if (time_.one_in(2)) nodes += fmt::format(":mem={}gb", 1 + time_.below(6));
  if (!is_cluster && time_.one_in(4)) nodes += fmt::format(":gpus={}", 1 + time_.below(2));
  wire::append(*options.mutable_resources(), "nodes", nodes + (is_cluster ? ":system" : ""));
  if (is_cluster) {
    wire::append(*options.mutable_resources(), "cluster", "create");
    return request;
  }
  request.set_script(
      std::to_string(time_.between(1ms, time_.one_in(3) ? 100ms
                                        : is_owners     ? 10s
                                                        : 40s)
                         .count()));
  options.set_not_rerunnable(time_.one_in(4));
  options.set_may_be_ended(options.not_rerunnable() && time_.one_in(2));
  if (time_.one_in(8)) options.set_array(time_.one_in(2) ? "1-3" : "1-4%2");
  if (time_.one_in(8) && !acknowledged_.empty())
    options.set_depend(fmt::format("afterany:{}", acknowledged_.rbegin()->second));
  return request;
}

void World::submit() {
  const pb::Submit request = next_job();
  const Caller user = time_.one_in(2) ? Caller{1000, "alice"} : Caller{1001, "bob"};
  ask(request, request.options().queue().empty() ? user : root(), time_.now() + patience_of_qsub);
}

// As qsub does, until it has an answer. The request or the answer may be lost.
void World::ask(const pb::Submit& request, const Caller& caller, Time until) {
  const std::uint64_t id = request.request_id();
  // A job that has ended is known by its request for keep_completed, by the server's clock.
  if (acknowledged_.contains(id) || time_.now() > until ||
      last_forward_jump_ >= until - patience_of_qsub)
    return;
  time_.after(time_.between(10ms, 3s), [=, this] { ask(request, caller, until); });
  const auto job = std::make_shared<JobNumber>();
  server_.request([&](Batch& batch) { *job = batch.submit(request, caller).job; },
                  [this, id, job] {
                    if (*job != 0 && !time_.fault_in(10)) acknowledged_.emplace(id, *job);
                  });
}

void World::meddle() {
  if (acknowledged_.empty()) return;
  const std::string job = std::to_string(
      std::next(acknowledged_.rbegin(),
                time_.below(static_cast<unsigned>(std::min<std::size_t>(acknowledged_.size(), 8))))
          ->second);
  server_.request([&](Batch& batch) {
    switch (time_.below(5)) {
      case 0:
        return batch.rerun(job, false, root());
      case 1:
        return batch.set_holds(job, "u", time_.one_in(2), root());
      case 2:
        return set_server(batch, "host_timeout", time_.one_in(2) ? "20" : "50");
      default:
        return batch.remove(job, root());
    }
  });
}

void World::break_something() {
  Host& host = *std::next(hosts_.begin(), time_.below(static_cast<unsigned>(hosts_.size())));
  switch (time_.below(9)) {
    case 0:
      return server_.crash(time_.one_in(3));
    case 1:
    case 2:
      return host.crash_daemon();
    case 3:
      return host.crash_daemon(true);
    case 4:
      return host.lose_slot(time_.below(2));
    case 5:
    case 6:
      return host.cut_off(time_.between(0ms, time_.one_in(2) ? 90s : 5s));
    case 7:
      return host.reclaim(time_.between(1ms, 20s));
    default:
      const Milliseconds jump = time_.between(-10min, time_.one_in(4) ? 3h : 10min);
      time_.trace("the server's clock jumps by {} ms", jump.count());
      if (jump > 0ms) last_forward_jump_ = time_.now();
      server_.jump_clock(jump);
  }
}

// Clusters last until they are deleted, and jobs are held after failed starts.
void World::wind_down() {
  time_.end_faults();
  server_.request([](Batch& batch) {
    std::vector<std::pair<std::string, bool>> left;
    for (const auto& [number, job] : batch.jobs()) {
      if (!job.is_complete() && (job.holds_nodes() || !job.record.holds().empty()))
        left.emplace_back(job_label(number), job.holds_nodes());
    }
    for (const auto& [job, is_cluster] : left)
      is_cluster ? batch.remove(job, root()) : batch.set_holds(job, "u", false, root());
  });
  time_.after(20s, [this] { wind_down(); });
}

bool World::is_done() const {
  const auto is_complete = [](const auto& job) {
    return job.second.stage() == pb::JobRecord::COMPLETE;
  };
  return time_.now() > time_with_faults + 2 * patience_of_qsub &&
         std::ranges::all_of(hosts_, &Host::is_clean) &&
         std::ranges::all_of(server_.disk().jobs, is_complete);
}

std::string World::run() try {
  set_up();
  keep_doing(10s, &World::submit);
  keep_doing(40s, &World::meddle);
  keep_doing(time_.between(8s, 60s), &World::break_something);
  time_.after(time_with_faults, [this] { wind_down(); });
  while (!is_done() && time_.now() < time_to_finish) {
    time_.step();
    check_step();
  }
  check_end();
  return "";
} catch (const std::exception& error) {
  return fmt::format("at {} ms, {}", time_.now().count(), error.what());
}

}  // namespace sublet::faults
