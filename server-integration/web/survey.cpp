#include "server-integration/web/survey.hpp"

#include <algorithm>
#include <ranges>

#include "server-integration/views/cluster_views.hpp"

namespace sublet::server {
namespace {

constexpr int hosts_in_a_page = 500;
constexpr int most_in_detail = 64;

using Host = pb::Survey::Host;

pb::Survey::Holder holder_of(const Host& host, const HostLoad& load) {
  if (host.owners_cpus() > 0 || load.reclaimed) return pb::Survey::OWNER;
  if (host.others_cpus() > 0) return pb::Survey::JOBS;
  if (host.guests_cpus() > 0) return pb::Survey::GUESTS;
  return host.is_closed() ? pb::Survey::CLOSED : pb::Survey::IDLE;
}

void add_load(Host& shown, const scheduler::HostView& view) {
  for (const scheduler::Occupant& occupant : view.occupants) {
    if (occupant.stopped || occupant.demand.admin) continue;
    const Priority priority = view.load.slots[occupant.slot].priority;
    const unsigned cpus = occupant.demand.cpus;
    if (priority == Priority::high) shown.set_owners_cpus(shown.owners_cpus() + cpus);
    if (priority == Priority::normal) shown.set_others_cpus(shown.others_cpus() + cpus);
    if (priority == Priority::low) shown.set_guests_cpus(shown.guests_cpus() + cpus);
  }
  shown.set_is_closed(std::ranges::all_of(
      view.load.slots, [](const SlotLoad& slot) { return slot.closed.has_value(); }));
}

void add_cards(Host& shown, const Batch& batch, const HostState& host) {
  shown.set_gpus(host.description.cards_size());
  if (shown.gpus() == 0) return;
  const auto holders = card_holders(batch, host);
  for (int card = 0; card < host.description.cards_size(); ++card) {
    if (!host.connected || !host.trouble_with(card).empty()) {
      shown.set_broken_gpus(shown.broken_gpus() + 1);
    } else if (holders.contains(card)) {
      shown.set_busy_gpus(shown.busy_gpus() + 1);
    }
  }
}

void add_words(Host& shown, const Batch& batch, const HostState& host) {
  std::set<std::string> properties;
  for (const pb::SlotDescription& slot : host.description.slots()) {
    shown.add_slots(slot.name());
    for (std::string& word : batch.properties_of(host.name(), slot))
      properties.insert(std::move(word));
  }
  shown.mutable_properties()->Assign(properties.begin(), properties.end());
}

}  // namespace

std::string owner_of(const Batch& batch, const HostState& host) {
  const auto& slots = host.description.slots();
  const auto high =
      std::ranges::find(slots, name_of(Priority::high), &pb::SlotDescription::priority);
  return high == slots.end() ? "" : batch.queue_of(host.name(), *high);
}

pb::Survey survey(const Batch& batch, const pb::Survey::Query& query) {
  pb::Survey page;
  const auto first = batch.hosts().lower_bound(query.cursor());
  const auto last = std::ranges::next(first, hosts_in_a_page, batch.hosts().end());
  if (last != batch.hosts().end()) page.set_cursor(last->first);
  for (const auto& [name, host] : std::ranges::subrange(first, last)) {
    if (host.slots.empty()) continue;
    const scheduler::HostView& view = batch.cluster().hosts.at(name);
    Host& shown = *page.add_hosts();
    shown.set_name(name);
    shown.set_owner(owner_of(batch, host));
    shown.set_cpus(view.load.cpus);
    shown.set_memory(host.description.memory());
    shown.set_cpu_mhz(host.description.cpu_mhz());
    add_load(shown, view);
    add_cards(shown, batch, host);
    const bool is_at_call = host.power.state == Power::off || host.power.state == Power::starting;
    shown.set_holder(host.connected || is_at_call ? holder_of(shown, view.load) : pb::Survey::DOWN);
    if (query.with_words()) add_words(shown, batch, host);
    for (const pb::SlotReport& slot : host.slots) ++(*page.mutable_slots())[slot.state()];
  }
  return page;
}

pb::HostDetails host_details(const Batch& batch, const pb::HostDetails::Query& query,
                             const Caller& caller) {
  if (query.names_size() > most_in_detail) fail(Fault::bad_request, "those are too many hosts");
  pb::HostDetails details;
  for (const std::string& name : query.names()) {
    const auto host = batch.hosts().find(name);
    if (host == batch.hosts().end() || host->second.is_site()) continue;
    *details.add_hosts() = host_status(batch, host->second, caller);
    if (host->second.description.cards().empty()) continue;
    for (const auto& [index, job] : card_holders(batch, host->second)) {
      pb::HostDetails::Card& card = *details.add_busy_cards();
      card.set_host(name);
      card.set_index(index);
      card.set_job(batch.settings().job_id(job));
    }
  }
  return details;
}

}  // namespace sublet::server
