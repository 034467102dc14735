#include "server-integration/server.hpp"

#include <unistd.h>

#include "common/os/clock.hpp"
#include "common/os/interfaces.hpp"
#include "common/os/log.hpp"
#include "common/os/machine.hpp"
#include "common/tls/certificate.hpp"
#include "common/wire/versions.hpp"
#include "server-integration/batch/start_order.hpp"
#include "server-integration/clusters/plans.hpp"
#include "server-integration/site/launcher.hpp"
#include "server-integration/store/postgres_store.hpp"

namespace sublet::server {
namespace {

constexpr std::size_t most_probe_output = 64 * kibibyte;
// A start time may be further off than a timer can count.
constexpr std::chrono::hours longest_sleep{1};

// Kerberos users here come by the network too, or their tickets could not travel.
bool is_own_address(const std::string& address) {
  return os::is_loopback(address) ||
         std::ranges::count(os::interface_addresses(), address, &os::InterfaceAddress::address) > 0;
}

// A machine that has joined is known by the address that its daemon connects from, which a user
// cannot choose and which needs no DNS.
std::string name_at(const Batch& batch, const std::string& address) {
  if (is_own_address(address)) return "";
  const HostState* host = batch.host_at(address);
  return host == nullptr ? address : host->name();
}

}  // namespace

Server::Server(wire::EventLoop& loop, const os::ClusterDir& dir, Store& store)
    : Server(loop, dir, store, store.load()) {}

Server::Server(wire::EventLoop& loop, const os::ClusterDir& dir, Store& store, StoredCluster stored)
    : loop_(loop),
      store_(store),
      files_(store.is_shared() ? std::optional(KeptFiles(dir, stored.entries)) : std::nullopt),
      notebook_(loop, stored.entries, [this] { on_event([] {}); }),
      batch_(
          {stored.counters, std::move(stored.server), std::move(stored.hosts),
           std::move(stored.jobs), stored.entries},
          {os::host_name(), ::geteuid(), exists(dir.server_config())},
          [] { return tls::random_bytes(32); }, os::time_now()),
      reboots_(batch_, stored.entries),
      outbox_(
          loop, store, batch_,
          {std::bind_front(&Server::send, this), std::bind_front(&Server::on_store_trouble, this)}),
      lanes_(loop, std::bind_front(&Server::take_turn, this)),
      deadline_(loop),
      pacer_(loop, std::bind_front(&Server::start_some_jobs, this)),
      file_check_(loop),
      probe_(loop),
      program_checks_(loop, {.at_once = 4, .room = 100}),
      directory_(loop),
      output_(loop),
      hosts_(loop, batch_.counters().epoch, host_events()),
      relays_(batch_, hosts_, stored.entries,
              [this](const std::string& host) { return gate_ ? gate_->key_of(host) : ""; }),
      clients_(loop, dir, directory_,
               {.on_request = std::bind_front(&Server::on_request, this),
                .on_host = std::bind_front(&HostLinks::add_local, &hosts_),
                .on_left =
                    [this](const std::string& principal) {
                      tickets_.review(principal);
                      stir_files();
                    }}),
      tickets_(loop, dir.server_state() / "tickets",
               {.is_needed =
                    [this](const std::string& principal) {
                      return batch_.has_ticket_jobs(principal) || clients_.has_principal(principal);
                    },
                .on_change =
                    [this](const std::string& principal) {
                      for (const auto& [name, host] : batch_.hosts()) send_tickets(host, principal);
                      stir_files();
                    }}),
      images_(loop, dir, batch_, hosts_, std::bind_front(&Server::on_event, this)),
      clusters_(loop, batch_, hosts_,
                {.on_event = std::bind_front(&Server::on_event, this),
                 .submit = std::bind_front(&SubmitHook::on_request, &submit_hook_)}),
      forecaster_(loop, batch_, [this](const wire::Callback& change) { on_event(change); }),
      accounting_(loop, dir, batch_, store, notebook_),
      event_hooks_(loop, dir, batch_, store),
      submit_hook_(loop, dir, batch_, store, notebook_,
                   {.proceed = std::bind_front(&Server::take_job, this),
                    .on_event = std::bind_front(&Server::on_event, this)}),
      mail_(loop, dir, batch_, store),
      terminals_(
          loop, batch_,
          [this](JobNumber job) {
            on_event([&] { batch_.reject(job, "terminal", "Deleted, as its qsub has gone"); });
          }),
      web_(loop, dir, batch_, notebook_, directory_,
           {.on_request = std::bind_front(&Server::on_request, this),
            .trouble = [this] { return outbox_.trouble(); },
            .name_at = std::bind_front(name_at, std::cref(batch_))}),
      sources_(source_services(dir)) {
  if (batch_.settings().networked) open_gate(dir);
  sources_.start();
  // The server before us may have given leases for that much longer.
  const Milliseconds overlap = store.is_shared() ? PostgresStore::tenure : Milliseconds();
  for (const auto& [name, host] : batch_.hosts()) hosts_.await_return(name, overlap);
  commit();
}

SourceServices Server::source_services(const os::ClusterDir& dir) {
  return {.loop = loop_,
          .dir = dir,
          .batch = batch_,
          .store = store_,
          .notebook = notebook_,
          .links = hosts_,
          .directory = directory_,
          .gate = gate_,
          .on_event = std::bind_front(&Server::on_event, this),
          .on_roster_change = [this] { stir_files(); },
          .submit = std::bind_front(&SubmitHook::on_request, &submit_hook_),
          .on_job_call = std::bind_front(&Server::on_job_call, this)};
}

void Server::open_gate(const os::ClusterDir& dir) {
  const auto on_user = [this](std::unique_ptr<wire::Channel> channel, const std::string& address,
                              const RemoteUser& user) {
    clients_.add_remote(std::move(channel), {.name = user.account,
                                             .from = Caller::From::network,
                                             .host = name_at(batch_, address),
                                             .principal = user.principal});
  };
  const auto on_roster_change = [this](wire::Callback then) {
    on_event([this] { stir_files(); }, std::move(then));
  };
  gate_.emplace(
      loop_, dir, tickets_, batch_.counters().epoch,
      Gate::Events{std::bind_front(&HostLinks::add_remote, &hosts_), on_user, on_roster_change,
                   std::bind_front(&Federation::site_with, &sources_.federation()),
                   std::bind_front(&Arrivals::add_link, &sources_.federation().arrivals())});
}

HostLinks::Events Server::host_events() {
  HostLinks::Events events;
  events.check = [this](const pb::HostDescription& description, const std::string& address) {
    batch_.check_host(description, address);
  };
  events.on_connected = [this](const pb::FromHost& snapshot, const std::string& address) {
    on_event([&] {
      batch_.host_connected(snapshot, address);
      relays_.on_change_of(snapshot.description().name());
    });
    send_tickets(batch_.hosts().at(snapshot.description().name()), "");
    images_.on_report(snapshot.description().name(), snapshot);
    sources_.on_connected(snapshot.description().name());
  };
  events.on_report = [this](const std::string& host, const pb::FromHost& report) {
    on_event([&] { batch_.host_reported(host, report); });
    hosts_.take_answers(host, report);
    images_.on_report(host, report);
    relays_.on_report(host, report);
    for (const pb::JobCall& call : report.job_calls()) on_job_call(host, call);
  };
  events.on_disconnected = [this](const std::string& host, const std::string& why) {
    on_event([&] { batch_.host_disconnected(host, why); });
  };
  events.on_lost = [this](const std::string& host) {
    if (!batch_.hosts().contains(host)) return;
    on_event([&] {
      batch_.give_up_on(host,
                        fmt::format("host {} was out of reach for longer than host_timeout", host));
    });
  };
  events.lease_of = [this](const std::string& host) {
    return Milliseconds(batch_.hosts().at(host).description.lease_ms());
  };
  events.judge = [this](const std::string& relay, const pb::Relayed::Arrival& arrival) {
    return gate_->judge(arrival, relays_.may_carry(relay, arrival.host())
                                     ? ""
                                     : fmt::format("{} is no relay of host {}", relay,
                                                   printable(arrival.host().substr(0, 100))));
  };
  events.together = std::bind_front(&Server::in_one_commit, this);
  return events;
}

void Server::advance() { batch_.advance(os::time_now()); }

void Server::on_event(const wire::Callback& event, wire::Callback then) {
  if (!gathers_events_) advance();
  event();
  if (!gathers_events_ || then) commit(std::move(then));
}

void Server::in_one_commit(const wire::Callback& events) {
  if (gathers_events_) return events();
  on_event([&] {
    gathers_events_ = true;
    events();
    gathers_events_ = false;
  });
}

bool Server::start_some_jobs(wire::Callback on_stored) {
  advance();
  commit(std::move(on_stored), scheduler::Effort::slice);
  return batch_.are_starts_due();
}

void Server::commit(wire::Callback then, scheduler::Effort effort) {
  reboots_.review();
  Effects effects = batch_.take_effects(effort);
  if (batch_.are_starts_due() && batch_.scheduler().is_crowded()) pacer_.ask_for_a_pass();
  relays_.add_to(effects);
  const std::vector<Reboots::Order> reboots = reboots_.take_effects(effects);
  if (effects.probe) run_probe(*effects.probe);
  for (const JobEvent& event : effects.job_events) {
    if (event.kind == JobEvent::Kind::queued && event.record.is_interactive())
      terminals_.expect(event.record.number());
  }
  wire::Callback write_records = accounting_.record(effects);
  std::vector<pb::Takeback> takebacks = web_.record(effects);
  sources_.record(effects);
  notebook_.take_changes(effects.changes);
  if (files_) files_->take_changes(effects.changes);
  const bool has_news = !effects.changes.empty() || !effects.job_events.empty() ||
                        !effects.slot_events.empty() || !effects.log.empty();
  const bool has_sequel =
      has_news || then || write_records || !reboots.empty() || !effects.idle_principals.empty();
  Changes changes = std::move(effects.changes);
  std::vector<HostOrder> orders = std::move(effects.orders);
  wire::Callback sequel;
  if (has_sequel) {
    sequel = [this, reboots, stored = std::move(effects), then = std::move(then),
              write_records = std::move(write_records), has_news,
              takebacks = std::move(takebacks)]() mutable {
      for (const Reboots::Order& order : reboots) send_reboot(order);
      mail_.announce(stored.job_events);
      terminals_.review();
      if (has_news) web_.announce(stored, takebacks);
      event_hooks_.announce(std::move(stored.job_events), std::move(stored.slot_events));
      if (then) then();
      if (write_records) write_records();
      for (const std::string& line : stored.log) log::write(log::Level::info, line);
      for (const std::string& principal : stored.idle_principals) tickets_.review(principal);
      if (!stored.idle_principals.empty()) stir_files();
    };
  }
  outbox_.commit(std::move(changes), std::move(orders), std::move(sequel));
  forecaster_.review();
  clusters_.review();
  const Time next = std::min(batch_.next_deadline().value_or(Time::max()),
                             reboots_.next_deadline().value_or(Time::max()));
  if (next != Time::max())
    deadline_.start(std::min<Milliseconds>(next - batch_.now(), longest_sleep),
                    [this] { on_event([] {}); });
}

void Server::on_store_trouble(const std::set<JobNumber>& refused) {
  on_event([&] {
    batch_.pause_starts(!outbox_.trouble().empty());
    for (const JobNumber job : refused) batch_.take_back(job, "the server's disk was full");
  });
}

// Once more a little later, since tickets are written and destroyed off the loop.
void Server::stir_files() {
  if (!files_) return;
  files_->stir();
  if (!file_check_.pending())
    file_check_.start(Seconds(1), [this] { on_event([this] { files_->stir(); }); });
}

// A host that goes away before it answers is most likely rebooting.
void Server::send_reboot(const Reboots::Order& order) {
  if (!reboots_.is_due(order.host)) return;
  pb::ToHost::Call call;
  call.set_reboot(order.incarnation);
  hosts_.call(order.host, std::move(call), [this, host = order.host](const pb::Reply& reply) {
    if (reply.fault() != 0 && reply.fault() != static_cast<int>(Fault::host_down))
      on_event([&] { reboots_.on_failure(host, reply.error()); });
  });
}

void Server::run_probe(const ProbeOrder& order) {
  probe_.cancel();
  if (order.arguments.empty()) return;
  pb::HookOrder probe;
  probe.mutable_arguments()->Assign(order.arguments.begin(), order.arguments.end());
  probe.add_environment("PATH=/usr/local/bin:/usr/bin:/bin");
  probe.set_limit_ms(Milliseconds(order.limit).count());
  probe.set_most_output(most_probe_output);
  probe_.start<os::ScriptResult>(
      std::bind_front(launch, std::move(probe)),
      [this](const std::optional<os::ScriptResult>& result) {
        on_event([&] { take_probe(result.value_or(os::ScriptResult{"could not be run"})); });
      });
}

void Server::take_probe(const os::ScriptResult& result) {
  if (!result.output.is_whole())
    return batch_.probe_failed(fmt::format("printed more than {}", format_size(most_probe_output)));
  if (result.failure.empty()) return batch_.probe_answered(result.output.head);
  batch_.probe_failed(describe_failure(result));
}

void Server::send(const HostOrder& order) {
  if (is_for_a_site(order.host)) return sources_.federation().departures().send(order);
  if (order.message.has_network()) return send_plan(order.message.network().serial(), order.host);
  if (order.message.has_route()) return relays_.send_route(order.host);
  if (!order.message.has_start()) return hosts_.send(order.host, order.message);
  const RunId run = wire::to_model(order.message.start().run());
  const auto index = batch_.part_on(order.host, run);
  if (!index) return;
  const Job& job = *batch_.placed_job(run);
  if (!job.record.has_ticket() || tickets_.valid_cache(job.record.principal())) {
    pb::ToHost message;
    JobContents contents = contents_of(reader_of(store_, true), job.record).value();
    accounting_.note_details(job.number(), contents.details);
    *message.mutable_start() = start_order(batch_, job, *index, std::move(contents));
    if (wire::protocol_needed(message.start()) >
        wire::protocol_of(batch_.hosts().at(order.host).description))
      return fail_start_soon(
          run, order.host,
          fmt::format("the daemon of host {} is too old for this job", order.host));
    if (!HostLinks::fits(message))
      return fail_start_soon(run, order.host,
                             "its script, variables and nodes are too large together");
    hosts_.send(order.host, std::move(message));
  }
  send_ticket(job, *index);
  if (batch_.cluster().owner_queues.contains(job.record.queue())) hosts_.dispatch();
}

// As it is now, or it could undo a newer one that has gone with a start.
void Server::send_plan(NetworkSerial serial, const std::string& host) {
  if (std::ranges::count(hosts_on(batch_, serial), host) == 0) return;
  pb::ToHost message;
  *message.mutable_network() = plan_for(batch_, serial, host);
  hosts_.send(host, std::move(message));
}

// A job that runs already carries on without one.
void Server::send_ticket(const Job& job, int index) {
  if (!job.record.has_ticket()) return;
  const std::string& host = job.parts()[index].host();
  if (auto cache = tickets_.valid_cache(job.record.principal())) {
    pb::ToHost message;
    *message.mutable_ticket()->mutable_run() = wire::to_message(job.run(index));
    message.mutable_ticket()->set_cache(std::move(*cache));
    return hosts_.send(host, std::move(message));
  }
  if (!hosts_.is_connected(host) || job.parts()[index].report().ran()) return;
  fail_start_soon(job.run(index), host,
                  "its Kerberos ticket has expired, and kinit gets a new one");
}

void Server::fail_start_soon(RunId run, const std::string& host, const std::string& why) {
  loop_.post([=, this] { on_event([&] { batch_.fail_start(run, host, why); }); });
}

// With an empty principal, everyone's.
void Server::send_tickets(const HostState& host, const std::string& principal) {
  for (const auto& [number, index] : host.parts) {
    const Job& job = batch_.jobs().at(number);
    if (principal.empty() || job.record.principal() == principal) send_ticket(job, index);
  }
}

}  // namespace sublet::server
