#include "cli/json/hosts.hpp"

#include <algorithm>

namespace sublet::cli {
namespace {

Json cards_as_json(const Host& host, const CardHolders& holders) {
  Json cards = Json::array();
  for (int index = 0; index < host.description().cards_size(); ++index) {
    const pb::Card& card = host.description().cards(index);
    cards.push_back({{"index", index},
                     {"uuid", or_null(card.uuid())},
                     {"model", or_null(card.model())},
                     {"memory_bytes", card.memory()},
                     {"job", or_null(holder_of(host, index, holders))},
                     {"trouble", or_null(trouble_with(host, index))}});
  }
  return cards;
}

}  // namespace

std::vector<std::string> holders_of(const Host& host) {
  std::vector<std::string> holders;
  for (const auto& slot : host.slots()) {
    if (slot.report().state().starts_with("running")) holders.push_back(slot.report().name());
  }
  return holders;
}

Json slot_as_json(const Host& host, int index) {
  const pb::SlotDescription& description = host.description().slots(index);
  const pb::ClusterStatus::Slot& slot = host.slots(index);
  Json jobs = Json::array();
  for (const auto& job : slot.jobs()) {
    jobs.push_back({{"id", job.id()},
                    {"user", job.user()},
                    {"state", job.state()},
                    {"cpus", job.cpus()},
                    {"memory_bytes", job.memory()},
                    {"image", or_null(job.image())},
                    {"own_slot", job.own_slot()}});
  }
  return {{"name", description.name()},
          {"host", host.description().name()},
          {"driver", description.driver()},
          {"priority", description.priority()},
          {"preempt", or_null(description.preempt())},
          {"queue", or_null(description.queue())},
          {"properties", description.properties()},
          {"bootable", description.bootable()},
          {"pool", description.pool().empty() ? "none" : description.pool()},
          {"image", or_null(slot.report().image().name())},
          {"image_digest", or_null(slot.report().image().digest())},
          {"state", slot.report().state()},
          {"note", or_null(slot.report().note())},
          {"jobs", jobs}};
}

std::string trouble_with(const Host& host, int card) {
  return card < host.gauges().card_troubles_size() ? host.gauges().card_troubles(card) : "";
}

std::string holder_of(const Host& host, int card, const CardHolders& holders) {
  const auto holder = holders.find({host.description().name(), card});
  return holder == holders.end() ? "" : holder->second;
}

std::vector<std::string> conditions_of(const Host& host) {
  std::vector<std::string> conditions;
  if (is_without_power(host)) {
    conditions.push_back(host.power());
  } else if (!host.connected()) {
    conditions.emplace_back(host.revoked() ? "revoked" : "down");
  }
  const bool has_jobs =
      std::ranges::any_of(host.slots(), [](auto& slot) { return slot.jobs_size() > 0; });
  if (host.drained()) conditions.emplace_back(has_jobs ? "draining" : "drained");
  if (!host.gauges().illness().empty()) conditions.emplace_back("unhealthy");
  if (host.lending_stopped()) conditions.emplace_back("not-lent");
  if (!host.reclaims().empty()) conditions.emplace_back("reclaimed");
  return conditions;
}

Json host_as_json(const Host& host, const CardHolders& holders) {
  const pb::HostDescription& description = host.description();
  Json slots = Json::array();
  for (int index = 0; index < host.slots_size(); ++index)
    slots.push_back(slot_as_json(host, index));
  Json reclaims = Json::array();
  for (const pb::Reclaim& reclaim : host.reclaims()) {
    reclaims.push_back({{"user", reclaim.user()},
                        {"by_login", reclaim.by_login()},
                        {"until", reclaim.until() == 0 ? Json() : Json(reclaim.until())}});
  }
  return {{"name", description.name()},
          {"connected", host.connected()},
          {"power", or_null(host.power())},
          {"version", or_null(description.version())},
          {"cpus", description.cpus()},
          {"memory_bytes", description.memory()},
          {"gpus", cards_as_json(host, holders)},
          {"scratch_bytes", description.scratch()},
          {"scratch_usable_bytes", host.gauges().scratch()},
          {"cached_images", host.gauges().cached_images()},
          {"illness", or_null(host.gauges().illness())},
          {"sharing", description.sharing()},
          {"held_by", holders_of(host)},
          {"warnings", description.warnings()},
          {"address", is_without_power(host) ? Json() : or_null(description.link_address())},
          {"conditions", conditions_of(host)},
          {"note", or_null(host.note())},
          {"owners", {{"users", host.owners().users()}, {"groups", host.owners().groups()}}},
          {"reclaims", reclaims},
          {"slots", slots}};
}

}  // namespace sublet::cli
