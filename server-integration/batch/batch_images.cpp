// Which image each bootable slot has, and what the scheduler is told of images.
#include <fmt/core.h>

#include <algorithm>

#include "server-integration/batch/batch.hpp"

namespace sublet::server {

unsigned Batch::bootable_hosts() const {
  return static_cast<unsigned>(std::ranges::count_if(hosts_, [](const auto& host) {
    return std::ranges::any_of(host.second.description.slots(), &pb::SlotDescription::bootable);
  }));
}

// A job that several images would suit counts for each, and one that can do without for none.
scheduler::Amounts Batch::demand_for(const std::string& image) const {
  scheduler::Amounts demand;
  scheduler_.lanes().visit(cluster(), scheduler_.usage(), [&](const scheduler::Lane& lane, double) {
    const auto needs_it = [&image](const std::vector<scheduler::Place>& places) {
      const auto has_one = [](scheduler::Place place) { return place.image != nullptr; };
      const auto has_it = [&](scheduler::Place place) { return place.image->name == image; };
      return std::ranges::all_of(places, has_one) && std::ranges::any_of(places, has_it);
    };
    const scheduler::Siting siting(cluster(), *lane.shape, scheduler::Demands::lasting);
    if (std::ranges::none_of(siting.parts, needs_it)) return;
    demand.jobs += lane.jobs.size();
    demand.cpus += lane.jobs.size() * amounts_of(*lane.shape).cpus;
  });
  return demand;
}

void Batch::publish_images(bool even_if_unchanged) {
  if (!images_.take_changes(effects_.changes, effects_.log) && !even_if_unchanged) return;
  scheduler_.set_images(images_.views(settings_));
  std::map<std::string, std::string> digests;
  for (const scheduler::ImageView& image : cluster().images)
    digests[image.name] = images_.current(image.name)->digest();
  if (std::exchange(published_digests_, digests) == digests) return;
  for (const auto& [name, host] : hosts_) publish_load(host);
}

void Batch::add_images(scheduler::Activity& activity, const HostState& host) const {
  for (const auto& [image, digest] : published_digests_) {
    if (std::ranges::count(host.gauges.cached_images(), digest) > 0)
      activity.cached_images.insert(image);
  }
  for (const auto& [slot, assignment] : host.assignments) {
    const auto report = std::ranges::find(host.slots, slot, &pb::SlotReport::name);
    const auto current = published_digests_.find(assignment.image().name());
    const bool is_changing =
        host.boot.is_unsettled || report->state() == name_of(SlotState::booting);
    activity.boot = {.image = assignment.image().name(),
                     .leaving = host.boot.leaving,
                     .booting = assignment.has_image() && is_changing,
                     .outdated = current != published_digests_.end() &&
                                 current->second != assignment.image().digest(),
                     .ready_at = host.boot.ready_at};
  }
}

void Batch::assign(const scheduler::Reboot& reboot) {
  HostState& host = hosts_.at(reboot.host->name);
  const std::string& slot = reboot.host->nodes[reboot.host->bootable_slot().value()].name;
  pb::Assignment& assignment = host.assignments[slot];
  assignment.set_slot(slot);
  assignment.set_serial(assignment.serial() + 1);
  assignment.clear_image();
  if (reboot.image != nullptr) *assignment.mutable_image() = *images_.current(reboot.image->name);
  host.boot = {true, reboot.host->boot.leaving, reboot.host->boot.ready_at};
  if (host.is_bare() || host.power.state == Power::off) {
    host.connected = false;
    host.power.state = Power::off;
    show_power(host, assignment.has_image() ? Power::starting : Power::off, "");
  } else if (host.power.state == Power::on) {
    *order(host.name()).mutable_assignment() = assignment;
  }
  store_assignment(host);
  effects_.log.push_back(reboot.image == nullptr
                             ? fmt::format("slot {} is switched off", slot)
                             : fmt::format("slot {} boots the image {}", slot, reboot.image->name));
}

// Once the host has dealt with the latest assignment, its word counts: it may have refused that, or
// failed to boot.
void Batch::on_bootable_report(HostState& host, const pb::SlotReport& report) {
  pb::Assignment& assignment = host.assignments[report.name()];
  if (host.boot.is_unsettled && report.assignment() < assignment.serial()) return;
  const std::string booting(name_of(SlotState::booting));
  const bool was_booting =
      host.boot.is_unsettled ||
      std::ranges::find(host.slots, report.name(), &pb::SlotReport::name)->state() == booting;
  if (was_booting && report.state() != booting) host.boot.ready_at = now_;

  const bool is_news = !host.boot.leaving.empty() ||
                       assignment.image().name() != report.image().name() ||
                       assignment.image().digest() != report.image().digest();
  host.boot.is_unsettled = false;
  host.boot.leaving.clear();
  assignment.set_slot(report.name());
  assignment.set_serial(std::max(assignment.serial(), report.assignment()));
  assignment.clear_image();
  if (!report.image().name().empty()) *assignment.mutable_image() = report.image();
  if (is_news) store_assignment(host);
}

// A host that is away counts towards the maximum of whatever it may be running. The image that it
// was leaving is stored as an assignment to no slot.
void Batch::store_assignment(HostState& host) {
  host.description.clear_assignments();
  for (const auto& [slot, assignment] : host.assignments)
    *host.description.add_assignments() = assignment;
  if (!host.boot.leaving.empty())
    host.description.add_assignments()->mutable_image()->set_name(host.boot.leaving);
  effects_.changes.hosts[host.name()] = host.description;
}

void Batch::restore_assignment(HostState& host) {
  for (const pb::Assignment& assignment : host.description.assignments()) {
    if (assignment.slot().empty()) {
      host.boot.leaving = assignment.image().name();
    } else {
      host.assignments[assignment.slot()] = assignment;
    }
  }
}

}  // namespace sublet::server
