// Taking over what an earlier daemon left: to carry on with it, or to end it.
#include <algorithm>

#include "common/os/log.hpp"
#include "common/wire/convert.hpp"
#include "hostd/host.hpp"

namespace sublet::hostd {
namespace {

using namespace std::chrono_literals;
using Report = pb::RunReport;

Arbiter::Phase phase_of(const Report& report) {
  if (!report.ran()) return Arbiter::Phase::waiting;
  return report.phase() == Report::STOPPED && !report.held() ? Arbiter::Phase::stopped
                                                             : Arbiter::Phase::running;
}

}  // namespace

void Host::start() {
  cgroups_.create();
  cgroups_.keep_reserve(loop_, config_);
  for (const std::string& sentence : cgroups_.shortcomings()) log::warning("{}", sentence);
  duties_.start(recover());
  cards_.start();
  for (const auto& slot : slots_) slot->config().bootable ? bootable_->start() : slot->start();
  settles_ = true;
  settle();
}

std::set<RunId> Host::recover() {
  std::set<RunId> live;
  std::vector<Journal::Entry> entries = journal_.load();
  // Nodes before the jobs in them.
  std::ranges::partition(entries, [](auto& entry) { return !entry.order.has_within(); });
  for (Journal::Entry& entry : entries) {
    const RunId id = wire::to_model(entry.order.run());
    Report& report = *entry.record.mutable_report();
    const bool has_place =
        (!entry.order.has_within() || node_of(entry.order) != nullptr) &&
        std::ranges::count(config_.slots, entry.order.slot(), &SlotConfig::name) > 0 &&
        std::ranges::all_of(report.cpus(), [&](auto cpu) { return cpu < config_.cpus; }) &&
        std::ranges::all_of(report.cards(),
                            [&](auto card) { return card < cards_.in_service().size(); });
    if (report.phase() != Report::ENDED &&
        (entry.record.incarnation() != incarnation_.tag || !has_place)) {
      report.set_phase(Report::ENDED);
      report.set_outcome(Report::LOST);
      report.set_reason(fmt::format("host {} was restarted", config_.name));
    }
    if (report.phase() == Report::ENDED) {
      cgroups_.for_run(id, true).remove();  // if the daemon died just before doing so
      cgroups_.for_run(id, false).remove();
      results_[id] = report;
      continue;
    }
    log::info("recovering run {}", to_string(id));
    ClaimRequest claim = claim_for(entry.order);
    claim.provisional = !report.ran();
    if (!entry.order.has_within()) {
      arbiter_.restore(claim, phase_of(report), wire::cpus_of(report));
      arbiter_.restore_cards(id, {report.cards().begin(), report.cards().end()},
                             report.cards_parked());
    }
    Run& run = add_run(std::move(entry), true);
    // Nothing is lost by booting a job's own slot anew, until the job has been launched in it.
    if (claim.own_slot) claim.provisional ? run.slot().restart("") : run.slot().start();
    run.recover();
    live.insert(id);
  }
  tickets_.destroy_all_but(live);
  sweep_own_slots();
  networks_.sweep();
  return live;
}

void Host::tear_down(driver::Done done) {
  duties_.tear_down(recover());
  for (const auto& slot : slots_) {
    slot->hold_off("the cluster is stopping");
    slot->start();
  }
  // The agents get a moment to hand over the results that they hold.
  for (const auto& [id, run] : runs_) run->abandon("the cluster was stopped");
  winding_down_.await(
      [this] { return runs_.empty(); }, 3s,
      [this, done = std::move(done)](bool) {
        for (Slot* slot : all_slots()) slot->restart("the cluster was stopped");
        const auto is_gone = [this, awake = cgroups_.wake_guests()] {
          const auto is_off = [](const auto& slot) { return slot->power() == Slot::Power::off; };
          return runs_.empty() && own_slots_.empty() && networks_.empty() && duties_.is_idle() &&
                 std::ranges::all_of(slots_, is_off) && cgroups_.remove();
        };
        winding_down_.await(is_gone, 60s, [this, done](bool gone) {
          if (!gone)
            return done("some processes will not end; they may be waiting for a file system");
          for (const auto& slot : slots_) slot->set_parked(false);
          cards_.tear_down();
          std::filesystem::remove(dir_.host_incarnation());
          done("");
        });
      });
}

}  // namespace sublet::hostd
