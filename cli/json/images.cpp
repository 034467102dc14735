#include "cli/json/images.hpp"

namespace sublet::cli {

std::string state_of(const pb::ImageList::Entry& entry) {
  const std::string& trouble = entry.trouble();
  if (trouble.empty()) return "ready";
  if (trouble.starts_with("awaits approval")) return "unapproved";
  if (trouble.starts_with("is damaged")) return "damaged";
  return trouble.starts_with("keeps failing") ? "failing" : "disabled";
}

Json as_json(const pb::ImageList::Entry& entry, unsigned bootable) {
  const pb::Image& image = entry.image();
  Json json;
  json["name"] = image.version().name();
  json["owner"] = or_null(image.owner());
  json["state"] = state_of(entry);
  json["trouble"] = or_null(entry.trouble());
  json["version"] = image.version().digest();
  json["size"] = image.version().size();
  json["unpacked_size"] = image.version().unpacked_size();
  json["system"] = image.system();
  json["description"] = image.description();
  json["properties"] = image.properties();
  json["users"] = image.users();
  json["groups"] = image.groups();
  json["approved"] = image.approved();
  json["registered_at"] = image.registered_at();
  json["registered_by"] = image.registered_by();
  json["at_least"] = or_null(image.at_least());
  json["at_most"] = or_null(image.at_most());
  json["bootable_hosts"] = bootable;
  json["least_hosts"] = entry.least_hosts();
  json["most_hosts"] = entry.most_hosts();
  json["hosts"] = entry.hosts();
  json["booting_hosts"] = entry.booting_hosts();
  json["down_hosts"] = entry.down_hosts();
  json["cached_on"] = entry.cached_on();
  json["running_jobs"] = entry.running_jobs();
  json["waiting_jobs"] = entry.waiting_jobs();
  json["waiting_cpus"] = entry.waiting_cpus();
  json["boots"] = entry.boots();
  json["boot_ms"] = entry.boot_ms() == 0 ? Json() : Json(entry.boot_ms());
  json["old_versions"] = Json::array();
  for (const auto& version : entry.old_versions()) json["old_versions"].push_back(version.digest());
  return json;
}

}  // namespace sublet::cli
