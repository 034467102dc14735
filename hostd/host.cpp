#include "hostd/host.hpp"

#include <algorithm>

#include "common/os/log.hpp"
#include "common/os/machine.hpp"
#include "common/wire/convert.hpp"
#include "hostd/drivers.hpp"
#include "hostd/host_reports.hpp"

namespace sublet::hostd {
namespace {

using namespace std::chrono_literals;
using Report = pb::RunReport;

std::vector<SlotPolicy> policies_of(const HostConfig& config) {
  std::vector<SlotPolicy> policies;
  policies.reserve(config.slots.size());
  for (const SlotConfig& slot : config.slots) {
    policies.push_back({slot.priority, slot.preempt, is_virtual_machine(slot.driver)});
  }
  return policies;
}

}  // namespace

Host::Host(wire::EventLoop& loop, const os::ClusterDir& dir, HostConfig config,
           wire::Callback on_news)
    : loop_(loop),
      dir_(dir),
      config_(std::move(config)),
      on_news_(std::move(on_news)),
      incarnation_(Incarnation::current(dir)),
      cgroups_(incarnation_),
      topology_(config_),
      journal_(dir.host_state() / "runs"),
      lease_(loop, dir.host_state() / "lease", incarnation_.tag, [this] { on_lease_change(); }),
      directory_(loop),
      tickets_(loop, config_.ticket_directory, incarnation_.tag, config_.ticket_hook),
      cards_(
          loop, dir.host_state(), config_, [this] { on_gauges_change(); },
          [this](const std::string& name) -> driver::VirtualMachine* {
            for (const Slot* slot : all_slots()) {
              if (slot->config().name == name) return slot->lasting_machine();
            }
            return nullptr;
          }),
      duties_(loop, dir.host_state(), config_, [this] { on_gauges_change(); }),
      images_(loop, dir.host_state() / "images", config_.image_cache_size, [this] { tend_soon(); }),
      networks_(loop,
                {dir.host_state() / "networks", cgroups_.for_networks(), config_.clusters,
                 config_.name, incarnation_.tag},
                [this] { tend_soon(); }),
      consoles_(loop, [this] { announce(); }),
      arbiter_(config_.sharing, config_.cpus, config_.memory, policies_of(config_),
               {.footprint = [this](RunId run) { return runs_.at(run)->footprint(); },
                .progress = [this](RunId run) { return runs_.at(run)->walltime(); },
                .can_park_cards = [this](RunId run) { return runs_.at(run)->can_park_cards(); },
                .choose_cpus = std::bind_front(&Topology::choose, &topology_)}),
      reported_slots_(config_.slots.size()),
      tending_(loop),
      news_(loop),
      usage_check_(loop),
      winding_down_(loop) {
  on_gauges_change();
  for (const SlotConfig& slot : config_.slots) add_slot(slot);
}

void Host::add_slot(const SlotConfig& config) {
  const std::size_t index = slots_.size();
  const driver::SlotSpec spec = spec_for(config_, config, dir_, cgroups_.for_slot(config));
  os::make_directory(spec.directory, 0711);
  Slot& slot = *slots_.emplace_back(
      std::make_unique<Slot>(loop_, config, spec.directory, driver_for(config, spec),
                             events_for([this, index]() -> Slot& { return *slots_[index]; }),
                             config.bootable ? Slot::Boots::on_demand : Slot::Boots::by_itself));
  arbiter_.set_parked(index, slot.parked());
  if (!config.bootable) return;
  bootable_.emplace(boot_services(), slot, spec.directory / "assignment", incarnation_.tag,
                    [this, &config](const os::Path& root) {
                      return driver_for(config, spec_for(config_, config.with_root(root), dir_,
                                                         cgroups_.for_slot(config)));
                    });
}

std::unique_ptr<driver::SlotDriver> Host::driver_for(const SlotConfig& config,
                                                     driver::SlotSpec spec) const {
  // A cluster's node has neither cards nor scratch space.
  if (!spec.network.is_private()) {
    cards_.add_to(spec, config);
    duties_.add_to(spec);
  }
  return make_driver(loop_, config.driver, std::move(spec));
}

Slot::Events Host::events_for(const std::function<Slot&()>& slot) {
  return {
      .on_change = [this] { on_slot_change(); },
      .on_report = [this, slot](const pb::FromAgent& report) { on_agent_report(slot(), report); },
      .on_lost =
          [this, slot](const std::string& why) {
            for (Run* run : runs_in(slot())) run->on_slot_lost(why);
          }};
}

void Host::on_slot_change() {
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    const Slot& slot = *slots_[index];
    if (!slot.config().bootable) arbiter_.set_up(index, slot.power() == Slot::Power::up);
  }
  if (bootable_) arbiter_.set_up(index_of(bootable_->slot()), bootable_->takes_runs());
  tend_soon();
}

pb::Gauges Host::gauges() const {
  pb::Gauges gauges;
  cards_.add_to(gauges);
  duties_.add_to(gauges);
  for (std::string& digest : images_.digests()) gauges.add_cached_images(std::move(digest));
  return gauges;
}

void Host::on_gauges_change() {
  arbiter_.set_cards(cards_.in_service());
  arbiter_.set_scratch(gauges().scratch());
  settle();
}

void Host::settle() {
  if (!settles_) return;
  for (const Order& order : arbiter_.settle()) {
    Run& run = *runs_.at(order.run);
    std::visit([&run](const auto& what) { run.obey(what); }, order.what);
    if (std::holds_alternative<order::Resume>(order.what)) pass_lease_to(run.slot());
  }
  time_guest_boots();
  announce();
}

// Booting a guests' virtual machine would take the CPUs and the memory that an owner has just been
// given, so it waits for room. It then boots at normal priority, or a busy host would never get it
// up.
void Host::time_guest_boots() {
  HostLoad load = arbiter_.load();
  const auto is_changing = [](const Slot& slot) {
    return slot.power() == Slot::Power::starting || slot.power() == Slot::Power::stopping;
  };
  // A job's own machine has room for as long as its run has.
  bool booting = std::ranges::any_of(own_slots_, [&](const auto& own) {
    return own.second.slot().config().is_guest_machine() && is_changing(own.second.slot());
  });
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    Slot& slot = *slots_[index];
    if (!slot.config().is_guest_machine() || slot.config().pool == Pool::all) continue;
    load.slots[index] = {.priority = Priority::low, .up = true};
    const bool has_room = !obstacle(load, index, Demand{});
    slot.hold_off(has_room ? "" : "off until there is room for it on the host");
    booting |= has_room && is_changing(slot);
  }
  awake_to_boot_ = booting ? cgroups_.wake_guests() : nullptr;
}

// Limits are checked every second; the server hears the figures less often.
void Host::check_usage(Seconds unreported) {
  const bool reports = unreported >= lease_.usage_interval();
  for (const auto& [id, run] : runs_) {
    run->check_usage();
    if (reports) changed_runs_.insert(id);
  }
  announce();
  if (runs_.empty()) return;
  usage_check_.start(1s, [=, this] { check_usage(reports ? 1s : unreported + 1s); });
}

void Host::announce() {
  if (!news_.pending()) news_.start({}, on_news_);
}

pb::FromHost Host::snapshot() {
  if (bootable_) {
    bootable_->drop_unsettled_image();
    on_slot_change();
  }
  std::ranges::fill(reported_slots_, "");
  for (const auto& [id, run] : runs_) changed_runs_.insert(id);
  for (const auto& [id, result] : results_) changed_runs_.insert(id);
  reported_gauges_.reset();
  pb::FromHost message = take_news();
  *message.mutable_description() =
      describe_host(config_, dir_, incarnation_.tag, cgroups_.shortcomings());
  for (pb::SlotDescription& slot : *message.mutable_description()->mutable_slots()) {
    slot.set_confines(!slot.pool().empty() &&
                      slot_named(slot.name()).driver().capabilities().confines);
  }
  cards_.add_to(*message.mutable_description());
  duties_.add_to(*message.mutable_description());
  add_fabric(*message.mutable_description());
  return message;
}

pb::FromHost Host::take_news() {
  pb::FromHost news;
  const pb::Gauges measured = gauges();
  if (const std::string bytes = measured.SerializeAsString();
      std::exchange(reported_gauges_, bytes) != bytes)
    *news.mutable_gauges() = measured;
  const HostLoad load = arbiter_.load();
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    pb::SlotReport report = report_slot(*slots_[index], load, index);
    if (slots_[index]->config().bootable) bootable_->add_to(report);
    if (report.state().starts_with(name_of(SlotState::running)) && holds_cluster(report.name()))
      report.set_state(std::string(name_of(SlotState::running_cluster)));
    if (const std::string bytes = report.SerializeAsString();
        std::exchange(reported_slots_[index], bytes) != bytes)
      *news.add_slots() = std::move(report);
  }
  for (const RunId id : std::exchange(changed_runs_, {})) {
    if (const auto run = runs_.find(id); run != runs_.end())
      *news.add_runs() = run->second->report();
    if (const auto result = results_.find(id); result != results_.end())
      *news.add_runs() = result->second;
  }
  return news;
}

Slot& Host::slot_named(const std::string& name) {
  for (const auto& slot : slots_) {
    if (slot->config().name == name) return *slot;
  }
  fail(Fault::unknown_node, "host {} has no slot {}", config_.name, name);
}

SlotLoad Host::load_of(const Slot& slot) const { return arbiter_.load().slots[index_of(slot)]; }

void Host::set_parked(Slot& slot, bool parked) {
  slot.set_parked(parked);
  arbiter_.set_parked(index_of(slot), parked);
  settle();
}

std::vector<Host::UserRun> Host::runs_of(const std::string& user) const {
  std::vector<UserRun> found;
  for (const auto& [id, run] : runs_) {
    const Report report = run->report();
    if (run->order().user() != user || !report.ran() || run->is_ending()) continue;
    if (run->order().has_node() || run->order().has_within()) continue;
    found.push_back(
        {run->order().program().job_id(), run->cgroup(), report.phase() == Report::STOPPED});
  }
  return found;
}

PendingCommand Host::begin_reboot(const std::string& incarnation) {
  if (incarnation != incarnation_.tag) return [] { return ""; };
  if (!runs_.empty()) fail("it still has jobs");
  if (arbiter_.load().reclaimed) fail("an owner has reclaimed it");
  const auto error = std::make_shared<std::optional<std::string>>();
  duties_.reboot([this, error](const std::string& why) {
    *error = why;
    announce();
  });
  return [error] {
    if (!error->value_or("").empty()) fail("{}", **error);
    return *error;
  };
}

// An agent lasts as long as its slot, which an upgrade leaves running for the sake of its jobs.
void Host::renew_idle_agents() {
  for (const auto& slot : slots_) {
    if (!slot->has_outdated_agent() || !runs_in(*slot).empty()) continue;
    log::info("restarting slot {}, which is idle, to upgrade its agent", slot->config().name);
    slot->restart("");
  }
}

void Host::set_reclaimed(bool reclaimed) {
  arbiter_.set_reclaimed(reclaimed);
  settle();
}

bool Host::guests_hold_cpus() const {
  return std::ranges::any_of(slots_, [this](const auto& slot) {
    return slot->config().priority == Priority::low && holds_cpus(*slot);
  });
}

std::size_t Host::index_of(const Slot& slot) const {
  return std::ranges::find(slots_, &slot, &std::unique_ptr<Slot>::get) - slots_.begin();
}

std::vector<Slot*> Host::all_slots() const {
  std::vector<Slot*> all;
  all.reserve(slots_.size() + own_slots_.size());
  for (const auto& slot : slots_) all.push_back(slot.get());
  for (const auto& [run, own] : own_slots_) all.push_back(&own.slot());
  return all;
}

std::vector<Run*> Host::runs_in(const Slot& slot) {
  std::vector<Run*> found;
  for (const auto& [id, run] : runs_) {
    if (&run->slot() == &slot) found.push_back(run.get());
  }
  return found;
}

// An agent's word counts only for the runs of its own slot.
Run* Host::find_run(const Slot& slot, const pb::RunId& run) {
  const auto found = runs_.find(wire::to_model(run));
  return found != runs_.end() && &found->second->slot() == &slot ? found->second.get() : nullptr;
}

}  // namespace sublet::hostd
