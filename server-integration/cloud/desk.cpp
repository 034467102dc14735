#include "server-integration/cloud/desk.hpp"

#include "common/model/hex.hpp"
#include "common/model/text.hpp"
#include "common/os/log.hpp"
#include "common/tls/certificate.hpp"
#include "scheduler-hooks/mix.hpp"
#include "server-integration/sources/worker_spec.hpp"

namespace sublet::server {
namespace {

using Record = pb::CloudWorker;

constexpr const char* config_kind = "cloud_config";
constexpr const char* worker_kind = "cloud_worker";
constexpr Seconds first_pause{2};
constexpr Seconds longest_pause{600};
constexpr Seconds guessed_start_time{60};

std::string random_word(std::size_t bytes) { return to_hex(tls::random_bytes(bytes)); }

// Its times can change under it.
bool is_made_alike(pb::CloudConfig::Template one, const pb::CloudConfig::Template& other) {
  one.mutable_spec()->set_idle_time_s(other.spec().idle_time_s());
  one.mutable_spec()->set_boot_timeout_s(other.spec().boot_timeout_s());
  return is_same(one, other);
}

}  // namespace

CloudDesk::CloudDesk(const SourceServices& services)
    : services_(services),
      batch_(services.batch),
      config_(recall_config<pb::CloudConfig>(services.notebook, config_kind)),
      hosts_agenda_(services, std::bind_front(&CloudDesk::review, this)),
      pools_agenda_(services,
                    [this](const std::string& name) {
                      const auto pool = std::ranges::find(config_.pools(), name, &CloudPool::name);
                      if (pool != config_.pools().end()) review_pool(*pool);
                    }),
      accounts_(services, config_, account_events()) {
  for (auto& [name, record] : services.notebook.recall<Record>(worker_kind))
    workers_[name].record = std::move(record);
}

CloudAccounts::Events CloudDesk::account_events() {
  const auto has_worker = [this](auto is_it) {
    return std::ranges::any_of(workers_, [&](auto& entry) { return is_it(entry.second.record); });
  };
  CloudAccounts::Events events;
  events.on_listing = std::bind_front(&CloudDesk::on_listing, this);
  events.is_wanted = [this](const std::string& instance) {
    const std::size_t start = config_.prefix().size();
    const auto worker = workers_.find(instance.substr(start, instance.rfind('-') - start));
    return worker != workers_.end() && worker->second.record.instance() == instance &&
           worker->second.record.stage() != Record::DELETING;
  };
  events.is_busy = [has_worker](const pb::CloudAccount& account) {
    return has_worker([&](const Record& record) {
      return record.stage() != Record::UP && is_same(record.made_from().account(), account);
    });
  };
  events.is_in_use = [this, has_worker](const pb::CloudAccount& account) {
    const auto is_its = [&](auto& pool) { return is_same(pool.workers().account(), account); };
    return std::ranges::any_of(config_.pools(), is_its) ||
           has_worker([&](auto& record) { return is_same(record.made_from().account(), account); });
  };
  return events;
}

void CloudDesk::start() {
  for (const auto& [name, worker] : workers_) {
    if (worker.record.stage() == Record::STARTING) batch_.set_power(name, Power::starting);
    if (worker.record.stage() == Record::DELETING)
      batch_.set_power(name, Power::set_aside,
                       "its instance is being deleted: " + worker.record.note());
  }
  apply();
}

void CloudDesk::apply() {
  pools_by_host_.clear();
  std::map<std::string, pb::Owners> tenants;
  for (int index = 0; const CloudPool& pool : config_.pools()) {
    for (const std::string& name : workers_of(pool)) pools_by_host_[name] = index;
    if (pool.has_members()) tenants[pool.workers().tenant()].MergeFrom(pool.members());
    accounts_.check_soon(pool.workers().account());
    pools_agenda_.review_soon(pool.name());
    ++index;
  }
  batch_.set_tenants(std::move(tenants));
  std::set<std::string> names;
  for (const auto& [name, pool] : pools_by_host_) names.insert(name);
  for (const auto& [name, host] : batch_.hosts()) {
    if (host.is_rented()) names.insert(name);
  }
  for (const std::string& name : names) {
    if (!workers_.contains(name)) {
      show_unused(name);
      continue;
    }
    const CloudPool* pool = pool_of(name);
    batch_.set_retiring(
        name,
        pool == nullptr || !is_made_alike(pool->workers(), workers_.at(name).record.made_from()));
    hosts_agenda_.review_soon(name);
  }
}

CloudPool* CloudDesk::pool_of(const std::string& host) {
  const auto found = pools_by_host_.find(host);
  return found == pools_by_host_.end() ? nullptr : config_.mutable_pools(found->second);
}

// A host that has no instance.
void CloudDesk::show_unused(const std::string& name) {
  const CloudPool* pool = pool_of(name);
  if (batch_.hosts().contains(name)) batch_.set_power(name, Power::off, "it has no instance");
  if (pool == nullptr) return batch_.remove_host(name);
  batch_.declare_host(describe_worker(name, pool->workers()));
  batch_.set_retiring(name, false);
  batch_.set_start_time(
      name, pool->start_time_ms() == 0 ? guessed_start_time : Milliseconds(pool->start_time_ms()));
  const std::string trouble = trouble_with(pool->name());
  batch_.set_power(name, trouble.empty() ? Power::off : Power::set_aside, trouble);
}

void CloudDesk::observe(const HostState& host) {
  const auto found = workers_.find(host.name());
  if (found == workers_.end()) {
    if (host.power.state == Power::starting) hosts_agenda_.review_soon(host.name());
    return;
  }
  Worker& worker = found->second;
  worker.watch.observe(host, batch_.now());
  if (host.parts.empty()) hosts_agenda_.review_at(host.name(), batch_.now() + Seconds(1));
  if (worker.record.stage() != Record::STARTING || host.power.state != Power::on) return;
  if (CloudPool* pool = pool_of(host.name())) {
    const Milliseconds measured = batch_.now() - Time(worker.record.since());
    pool->set_start_time_ms(
        next_estimate(Milliseconds(pool->start_time_ms()), std::max(measured, Milliseconds(1)))
            .count());
    store_config(services_.notebook, config_kind, config_);
    if (trouble_with(pool->name()).empty()) pauses_.erase(pool->name());
    pools_agenda_.review_soon(pool->name());
  }
  set_stage(host.name(), Record::UP);
}

void CloudDesk::set_stage(const std::string& name, Record::Stage stage) {
  Record& record = workers_.at(name).record;
  record.set_stage(stage);
  record.set_since(batch_.now().count());
  services_.notebook.put(worker_kind, name, record.SerializeAsString());
}

void CloudDesk::review(const std::string& name) {
  if (!batch_.hosts().contains(name)) return;
  if (const auto worker = workers_.find(name); worker != workers_.end())
    return review_running(name, worker->second);
  if (batch_.hosts().at(name).power.state == Power::starting) begin(name, *pool_of(name));
}

// Ends its pause, and sees to its minimum.
void CloudDesk::review_pool(const CloudPool& pool) {
  if (!trouble_with(pool.name()).empty())
    return pools_agenda_.review_at(pool.name(), pauses_.at(pool.name()).until);
  unsigned serving = count_serving(pool.name());
  for (const std::string& name : workers_of(pool)) {
    if (workers_.contains(name)) continue;
    const HostState& host = batch_.hosts().at(name);
    if (host.power.state == Power::set_aside) show_unused(name);
    if (pool.start_time_ms() != 0) batch_.set_start_time(name, Milliseconds(pool.start_time_ms()));
    if (serving >= pool.least() || !is_in_service(batch_.cluster().hosts.at(name), 0)) continue;
    batch_.set_power(name, Power::starting);
    ++serving;
  }
  if (pool.least() > 0)
    pools_agenda_.review_at(pool.name(), batch_.now() + Seconds(config_.check_interval_s()));
}

void CloudDesk::begin(const std::string& name, const CloudPool& pool) {
  const Seconds timeout(pool.workers().spec().boot_timeout_s());
  Worker& worker = workers_[name] = {.asked_by = std::nullopt};
  const std::string instance = fmt::format("{}{}-{}", config_.prefix(), name, random_word(3));
  worker.record.set_pool(pool.name());
  worker.record.set_instance(instance);
  *worker.record.mutable_made_from() = pool.workers();
  set_stage(name, Record::STARTING);
  const auto on_answer = [this, name](const std::string& error) {
    workers_.at(name).asked_by = accounts_.next_serial();
    if (!error.empty() && workers_.at(name).record.stage() == Record::STARTING)
      give_up(name, error);
  };
  std::string user_data;
  try {
    user_data = user_data_for(name, pool.workers(), services_.invite_anew(name, timeout));
  } catch (const Error& error) {
    return on_answer(error.what());
  }
  batch_.set_power(name, Power::starting, "it waits for the instance " + instance);
  log::info("host {} gets the instance {}", name, instance);
  hosts_agenda_.once_stored(
      [=, this, from = pool.workers()] { accounts_.create(from, instance, user_data, on_answer); });
  hosts_agenda_.review_at(name, batch_.now() + timeout);
}

void CloudDesk::review_running(const std::string& name, Worker& worker) {
  const HostState& host = batch_.hosts().at(name);
  const CloudPool* pool = pool_of(name);
  const pb::WorkerSpec& spec =
      (pool != nullptr ? pool->workers() : worker.record.made_from()).spec();
  const Seconds timeout(spec.boot_timeout_s());
  const Seconds idle_time(host.power.is_retiring ? 1 : spec.idle_time_s());
  if (worker.record.stage() == Record::DELETING) return;
  if (worker.record.stage() == Record::STARTING) {
    const Time deadline = Time(worker.record.since()) + timeout;
    if (batch_.now() < deadline) return hosts_agenda_.review_at(name, deadline);
    return give_up(name, fmt::format("the instance {} did not join within {}",
                                     worker.record.instance(), format_duration(timeout)));
  }
  if (worker.watch.is_gone(batch_, host, timeout))
    return withdraw(name, "its daemon has been away for " + format_duration(timeout));
  const bool is_drained = !is_in_service(batch_.cluster().hosts.at(name), 0);
  if (worker.watch.is_spare(batch_, host, idle_time) &&
      (is_drained || pool == nullptr || count_serving(pool->name()) > pool->least()))
    return withdraw(name, "it is idle");
  hosts_agenda_.review_at(name, worker.watch.next_look(batch_.now(), idle_time, timeout));
}

// For one that has not come up. Its pool then starts none for a while, so jobs go elsewhere.
void CloudDesk::give_up(const std::string& name, const std::string& why) {
  log::warning("host {} has not started: {}", name, why);
  withdraw(name, why);
  const CloudPool* pool = pool_of(name);
  if (pool == nullptr || !trouble_with(pool->name()).empty()) return;
  Pause& pause = pauses_[pool->name()];
  pause.length = std::clamp(2 * pause.length, first_pause, longest_pause);
  pause.until = batch_.now() + pause.length;
  pause.why = why;
  for (const std::string& other : workers_of(*pool)) {
    if (!workers_.contains(other)) batch_.set_power(other, Power::set_aside, why);
  }
  pools_agenda_.review_at(pool->name(), pause.until);
}

void CloudDesk::withdraw(const std::string& name, const std::string& why) {
  Record& record = workers_.at(name).record;
  log::info("host {} gives up its instance: {}", name, why);
  services_.cut_off(name, why);
  batch_.set_power(name, Power::set_aside, "its instance is being deleted: " + why);
  record.set_note(why);
  set_stage(name, Record::DELETING);
  accounts_.check_soon(record.made_from().account());
  pools_agenda_.review_soon(record.pool());
}

void CloudDesk::on_listing(const pb::CloudAccount& account, CloudAccounts::Serial serial,
                           const std::vector<Instance>& instances) {
  std::map<std::string_view, const Instance*> by_name;
  for (const Instance& instance : instances) by_name[instance.name] = &instance;
  std::vector<std::string> gone;
  for (const auto& [name, worker] : workers_) {
    const Record& record = worker.record;
    if (!worker.asked_by || serial < *worker.asked_by ||
        !is_same(record.made_from().account(), account))
      continue;
    const Instance* instance = by_name[record.instance()];
    if (instance != nullptr && instance->state == Instance::State::alive) continue;
    const bool has_failed = instance != nullptr && instance->state == Instance::State::failed;
    const std::string why = fmt::format("the instance {} {}", record.instance(),
                                        has_failed ? "has failed: " + instance->detail : "is gone");
    const HostState& host = batch_.hosts().at(name);
    if (record.stage() == Record::STARTING) give_up(name, why);
    // A listing can be wrong, so jobs are given up only when their host's lease has run out.
    if (record.stage() == Record::UP && !host.connected && host.parts.empty()) withdraw(name, why);
    if (record.stage() == Record::DELETING && instance == nullptr) gone.push_back(name);
  }
  for (const std::string& name : gone) {
    pools_agenda_.review_soon(workers_.at(name).record.pool());
    workers_.erase(name);
    services_.notebook.erase(worker_kind, name);
    show_unused(name);
  }
}

// Those that are starting count, and those that are drained do not.
unsigned CloudDesk::count_serving(const std::string& pool) const {
  const auto found = std::ranges::find(config_.pools(), pool, &CloudPool::name);
  return static_cast<unsigned>(std::ranges::count_if(workers_of(*found), [this](auto& name) {
    const Power power = batch_.hosts().at(name).power.state;
    return (power == Power::on || power == Power::starting) &&
           !batch_.cluster().hosts.at(name).load.slots[0].closed;
  }));
}

std::string CloudDesk::trouble_with(const std::string& pool) const {
  const auto pause = pauses_.find(pool);
  return pause != pauses_.end() && pause->second.until > batch_.now() ? pause->second.why : "";
}

void CloudDesk::reload() {
  const os::Path file = services_.dir.path() / "cloud.toml";
  pb::CloudConfig wanted = parse_cloud(services_.read_config(file), file);
  for (CloudPool& pool : *wanted.mutable_pools()) {
    for (const std::string& name : workers_of(pool))
      batch_.check_declarable(describe_worker(name, pool.workers()));
    const auto former = std::ranges::find(config_.pools(), pool.name(), &CloudPool::name);
    if (former != config_.pools().end()) pool.set_start_time_ms(former->start_time_ms());
  }
  wanted.set_prefix(config_.prefix().empty() ? fmt::format("sublet-{}-", random_word(4))
                                             : config_.prefix());
  config_ = std::move(wanted);
  store_config(services_.notebook, config_kind, config_);
  log::info("read {}, which has {} pools", file.string(), config_.pools_size());
  pauses_.clear();
  apply();
}

void CloudDesk::retry(const std::string& pool) {
  if (std::ranges::count(config_.pools(), pool, &CloudPool::name) == 0)
    fail("there is no pool {}", printable(pool));
  pauses_.erase(pool);
  pools_agenda_.review_soon(pool);
}

pb::SourceList CloudDesk::list() const {
  pb::SourceList list;
  for (const CloudPool& pool : config_.pools()) {
    pb::SourceList::Pool& entry = *list.add_pools();
    entry.set_name(pool.name());
    entry.set_tenant(pool.workers().tenant());
    entry.set_least(pool.least());
    entry.set_most(pool.most());
    entry.set_workers(count_serving(pool.name()));
    // Also after its pause, until one has come up.
    const auto pause = pauses_.find(pool.name());
    entry.set_trouble(pause != pauses_.end() ? pause->second.why
                                             : accounts_.trouble_with(pool.workers().account()));
  }
  for (const auto& [name, worker] : workers_) {
    pb::SourceList::Machine& entry = *list.add_machines() = machine_entry(batch_.hosts().at(name));
    entry.set_pool(worker.record.pool());
    entry.set_instance(worker.record.instance());
  }
  return list;
}

}  // namespace sublet::server
