#include "server-integration/images/listing.hpp"

#include <algorithm>

#include "common/model/error.hpp"
#include "server-integration/images/rules.hpp"

namespace sublet::server {
namespace {

using Entry = pb::ImageList::Entry;

// Fills in the entries of the images that are shown, in one pass over the hosts.
class Uses {
 public:
  explicit Uses(std::map<std::string, Entry>& entries) : entries_(entries) {}

  void count(const Batch& batch, const HostState& host) {
    for (const auto& [slot, assignment] : host.assignments) count_slot(host, assignment);
    for (const auto& [number, index] : host.parts) {
      if (Entry* entry = note(batch.jobs().at(number).parts()[index].image());
          entry != nullptr && jobs_.emplace(entry, number).second)
        entry->set_running_jobs(entry->running_jobs() + 1);
    }
    for (const std::string& digest : host.gauges.cached_images()) ++copies_[digest];
  }

  unsigned copies_of(const pb::ImageVersion& version) { return copies_[version.digest()]; }

 private:
  void count_slot(const HostState& host, const pb::Assignment& assignment) {
    Entry* entry = note(assignment.image());
    if (entry == nullptr) return;
    if (!host.connected && host.power.state != Power::starting)
      return entry->set_down_hosts(entry->down_hosts() + 1);
    if (entry->hosts().empty() || *entry->hosts().rbegin() != host.name())
      entry->add_hosts(host.name());
    const auto report = std::ranges::find(host.slots, assignment.slot(), &pb::SlotReport::name);
    if (report != host.slots.end() && (report->assignment() < assignment.serial() ||
                                       report->state() == name_of(SlotState::booting)))
      entry->set_booting_hosts(entry->booting_hosts() + 1);
  }

  // Null if the image is not shown.
  Entry* note(const pb::ImageVersion& version) {
    const auto found = entries_.find(version.name());
    if (found == entries_.end()) return nullptr;
    Entry& entry = found->second;
    if (version.digest() != entry.image().version().digest() &&
        std::ranges::count(entry.old_versions(), version.digest(), &pb::ImageVersion::digest) == 0)
      *entry.add_old_versions() = version;
    return &entry;
  }

  std::map<std::string, Entry>& entries_;
  std::set<std::pair<const Entry*, JobNumber>> jobs_;
  std::map<std::string, unsigned> copies_;  // by digest
};

Entry entry_for(const Batch& batch, const pb::ImageRecord& record, unsigned bootable_hosts) {
  Entry entry;
  *entry.mutable_image() = record.image();
  const Ratio ratio = ratio_of(record.image());
  entry.set_least_hosts(ratio.least_of(bootable_hosts));
  entry.set_most_hosts(ratio.most_of(bootable_hosts));
  const scheduler::Amounts demand = batch.demand_for(record.image().version().name());
  entry.set_waiting_jobs(demand.jobs);
  entry.set_waiting_cpus(demand.cpus);
  entry.set_boot_ms(record.boot_ms());
  entry.set_boots(record.boots());
  entry.set_trouble(trouble_with(record, batch.settings()));
  return entry;
}

Entry entry_for_proposal(const pb::ImageRecord& record) {
  Entry entry;
  pb::Image& image = *entry.mutable_image() = record.image();
  image.clear_version();
  image.clear_system();
  image.MergeFrom(record.proposed());
  image.set_approved(false);
  entry.set_trouble(
      fmt::format("awaits approval; a manager can run: sublet image approve {} --version {}",
                  image.version().name(), short_digest(image.version().digest())));
  return entry;
}

}  // namespace

std::vector<const pb::ImageVersion*> versions_on(const Batch& batch, const HostState& host) {
  std::vector<const pb::ImageVersion*> versions;
  for (const auto& [slot, assignment] : host.assignments) {
    if (assignment.has_image()) versions.push_back(&assignment.image());
  }
  for (const auto& [number, index] : host.parts) {
    const Part& part = batch.jobs().at(number).parts()[index];
    if (part.has_image()) versions.push_back(&part.image());
  }
  return versions;
}

Reach reach_of(const Batch& batch, const pb::ImageVersion& version) {
  const auto could_boot = [&version](const pb::SlotDescription& slot) {
    if (version.untrusted()) return slot.confines();
    return slot.bootable() || (!slot.pool().empty() && slot.pool() != name_of(Pool::none));
  };
  Reach reach;
  for (const auto& [name, host] : batch.hosts()) {
    const auto slots = std::ranges::count_if(host.description.slots(), could_boot);
    reach.slots += static_cast<unsigned>(slots);
    reach.hosts += slots > 0 ? 1 : 0;
  }
  return reach;
}

pb::ImageList list_images(const Batch& batch, const Caller& caller, const std::string& name) {
  pb::ImageList list;
  list.set_bootable_hosts(batch.bootable_hosts());
  std::map<std::string, Entry> entries;
  for (const auto& [known, record] : batch.images().records()) {
    if ((name.empty() || name == known) && may_see(batch.settings(), record.image(), caller))
      entries[known] = entry_for(batch, record, list.bootable_hosts());
  }
  Uses uses(entries);
  for (const auto& [host_name, host] : batch.hosts()) uses.count(batch, host);
  for (const bool of_site : {true, false}) {
    for (auto& [known, entry] : entries) {
      const pb::ImageRecord& record = batch.images().records().at(known);
      if (record.image().owner().empty() != of_site) continue;
      entry.set_cached_on(uses.copies_of(record.image().version()));
      *list.add_entries() = std::move(entry);
      if (record.has_proposed()) *list.add_entries() = entry_for_proposal(record);
    }
  }
  return list;
}

std::vector<std::string> failures_of(const pb::ImageRecord& record, Time now) {
  std::vector<std::string> sentences;
  for (const auto& failure : record.failures()) {
    const Seconds left = std::chrono::ceil<Seconds>(Time(failure.left_out_until()) - now);
    sentences.push_back(
        fmt::format("{}{}: {}", failure.slot(),
                    left > Seconds::zero() ? ", left out for another " + format_duration(left) : "",
                    failure.error()));
  }
  return sentences;
}

}  // namespace sublet::server
