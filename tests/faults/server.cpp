#include "tests/faults/server.hpp"

#include "common/wire/convert.hpp"
#include "common/wire/heartbeat.hpp"
#include "server-integration/batch/start_order.hpp"
#include "server-integration/views/states.hpp"

namespace sublet::faults {
namespace {

void check_counts(const server::Batch& batch) {
  if (!batch.arrays().empty()) return;
  server::Census::Counts missed = server::StateCounts(batch).of("");
  for (const auto& [number, job] : batch.jobs())
    missed[job.state()] -= batch.is_shown(job) && !job.is_array() ? 1 : 0;
  for (const auto& [state, count] : missed)
    insist(count == 0, "the count of jobs in state {} is wrong", state);
}

}  // namespace

Server::Server(Timeline& time, CrashPoint crash_point) : time_(time), crash_point_(crash_point) {
  start();
}

void Server::start() {
  time_.trace("the server starts");
  server::StoredCluster stored{disk_.counters, disk_.settings, {}, {}, disk_.entries};
  for (const auto& [name, host] : disk_.hosts) stored.hosts.push_back(host);
  for (const auto& [number, job] : disk_.jobs) stored.jobs.push_back(job);
  batch_.emplace(
      std::move(stored), server::Circumstances{"head", 0, true},
      [] { return std::string(32, 's'); }, clock());
  for (const auto& [name, host] : batch_->hosts()) await_return(name);
  on_event([] {});
}

void Server::crash(bool silently) {
  if (!batch_) return;
  time_.trace("the server dies");
  for (const auto& [name, link] : std::exchange(links_, {})) {
    if (link.connection)
      hang_up(time_, link.connection, link.connection->to_server, link.connection->to_host,
              silently);
  }
  process_.renew();
  deadline_.renew();
  unwritten_.clear();
  batch_.reset();
  time_.after(time_.between(0ms, time_.one_in(5) ? 70s : 2s), [this] { start(); });
}

void Server::request(const std::function<void(server::Batch&)>& action,
                     const wire::Callback& then) {
  if (!batch_) return;
  on_event(
      [&] {
        try {
          action(*batch_);
        } catch (const Error& refusal) {
          time_.trace("refused: {}", refusal.what());
        }
      },
      then);
}

void Server::on_event(const wire::Callback& event, wire::Callback then) {
  batch_->advance(clock());
  event();
  unwritten_.push_back({batch_->take_effects(), std::move(then)});
  if (time_.now().count() % 8 == 0) check_counts(*batch_);
  for (const std::string& line : unwritten_.back().effects.log) time_.trace("server: {}", line);
  if (unwritten_.size() == 1) write_soon();
  deadline_.renew();
  if (const auto next = batch_->next_deadline())
    time_.after(std::clamp<Milliseconds>(*next - batch_->now(), 1ms, 1h), deadline_,
                [this] { on_event([] {}); });
}

void Server::write_soon() {
  const bool is_commit = std::ranges::any_of(
      unwritten_, [](const Commit& each) { return !each.effects.changes.empty(); });
  const Milliseconds sync = is_commit ? time_.between(1ms, time_.fault_in(50) ? 5s : 20ms) : 0ms;
  time_.after(sync, process_, [this, is_commit, count = unwritten_.size()] {
    const bool dies = is_commit && (++commits_ == crash_point_.commit || time_.fault_in(150));
    if (dies && !(commits_ == crash_point_.commit ? crash_point_.is_stored : time_.one_in(2)))
      return crash(false);
    for (std::size_t index = 0; index < count; ++index) store(unwritten_[index].effects.changes);
    // It may get some of the orders out.
    for (std::size_t left = dies ? time_.below(static_cast<unsigned>(count)) : count; left > 0;
         --left, unwritten_.pop_front()) {
      for (const server::HostOrder& order : unwritten_.front().effects.orders) send_order(order);
      if (unwritten_.front().then) unwritten_.front().then();
    }
    if (dies) return crash(false);
    if (!unwritten_.empty()) write_soon();
  });
}

void Server::store(const server::Changes& changes) {
  if (changes.counters) disk_.counters = *changes.counters;
  if (changes.server) disk_.settings = changes.server;
  for (const auto& [name, host] : changes.hosts)
    host ? void(disk_.hosts[name] = *host) : void(disk_.hosts.erase(name));
  for (const auto& [number, contents] : changes.new_jobs) disk_.contents[number] = contents;
  for (const auto& [number, record] : changes.jobs) disk_.jobs[number] = record;
  for (const auto& [number, ended_at] : changes.retired_jobs)
    disk_.history.insert(disk_.jobs.extract(number));
  for (const JobNumber number : changes.erased_jobs) disk_.jobs.erase(number);
  for (const auto& [key, bytes] : changes.entries)
    bytes ? void(disk_.entries[key] = *bytes) : void(disk_.entries.erase(key));
}

void Server::send_order(const server::HostOrder& order) {
  const SharedConnection& connection = links_[order.host].connection;
  if (!connection) return;
  pb::ToHost message = order.message;
  if (message.has_start()) {
    const RunId run = wire::to_model(message.start().run());
    const auto part = batch_->part_on(order.host, run);
    if (!part) return;
    *message.mutable_start() =
        start_order(*batch_, *batch_->placed_job(run), *part, disk_.contents.at(array_of(run.job)));
  }
  send(time_, connection, connection->to_host, message);
}

bool Server::accept(const SharedConnection& connection) {
  if (!batch_) return false;
  connection->serial = ++connections_;
  connection->to_server.receive =
      process_.guard([this, weak = std::weak_ptr(connection)](const pb::FromHost& snapshot) {
        on_hello(weak.lock(), snapshot);
      });
  return true;
}

void Server::on_hello(const SharedConnection& connection, const pb::FromHost& snapshot) {
  const std::string host = snapshot.description().name();
  const std::string address = snapshot.description().fabric().address();
  Link& link = links_[host];
  if (connection->serial < link.latest)
    return hang_up(time_, connection, connection->to_server, connection->to_host);
  batch_->check_host(snapshot.description(), address);
  if (link.connection) drop(host);
  link.connection = connection;
  link.latest = connection->serial;
  connection->to_server.receive = [this, host](const pb::FromHost& report) {
    on_event([&] { batch_->host_reported(host, report); });
    await_message(host);
  };
  connection->to_server.on_close = [this, host] { drop(host); };
  on_event([&] { batch_->host_connected(snapshot, address); });
  await_message(host);
}

Milliseconds Server::lease_of(const std::string& host) const {
  return Milliseconds(batch_->hosts().at(host).description.lease_ms());
}

void Server::await_message(const std::string& host) {
  wire::Lifetime& timer = links_.at(host).timer;
  timer.renew();
  time_.after(wire::longest_silence(lease_of(host)), timer, [this, host] { drop(host); });
}

void Server::drop(const std::string& host) {
  const SharedConnection connection = std::exchange(links_.at(host).connection, nullptr);
  hang_up(time_, connection, connection->to_server, connection->to_host);
  on_event([&] { batch_->host_disconnected(host, "its link is gone"); });
  await_return(host);
}

void Server::await_return(const std::string& host) {
  wire::Lifetime& timer = links_[host].timer;
  timer.renew();
  time_.after(wire::safe_to_requeue_after(lease_of(host)), timer, [this, host] {
    on_event([&] { batch_->give_up_on(host, "its host was out of reach"); });
  });
}

}  // namespace sublet::faults
