#include "cli/sublet/image_output.hpp"

#include "cli/explanation/text.hpp"
#include "cli/json/images.hpp"
#include "cli/sublet/json.hpp"
#include "common/model/error.hpp"
#include "common/model/size.hpp"
#include "common/model/text.hpp"

namespace sublet::cli {
namespace {

using Entry = pb::ImageList::Entry;
using Names = google::protobuf::RepeatedPtrField<std::string>;
using Rows = std::vector<std::vector<std::string>>;

std::vector<std::string> listed(const Names& names) { return {names.begin(), names.end()}; }

std::string version_of(const pb::ImageVersion& version) { return version.digest().substr(0, 12); }

std::string counted(std::uint64_t count, std::string_view what) {
  return fmt::format("{} {}{}", count, what, count == 1 ? "" : "s");
}

// ">=30% (3)": a share, and the hosts that it comes to.
std::string target_of(const Entry& entry) {
  std::vector<std::string> bounds;
  const auto add = [&bounds](std::string_view sign, const std::string& share, unsigned hosts) {
    if (share.empty()) return;
    bounds.push_back(fmt::format("{}{}{}", sign, share,
                                 share.ends_with('%') ? fmt::format(" ({})", hosts) : ""));
  };
  add(">=", entry.image().at_least(), entry.least_hosts());
  add("<=", entry.image().at_most(), entry.most_hosts());
  return or_dash(join(bounds, " "));
}

std::string actual_of(const Entry& entry, unsigned bootable) {
  if (bootable == 0) return "-";
  return fmt::format("{:.0f}% ({})", 100.0 * entry.hosts_size() / bootable, entry.hosts_size());
}

std::string demand_of(const Entry& entry) {
  if (entry.waiting_jobs() == 0) return "-";
  return fmt::format("{}, {}", counted(entry.waiting_jobs(), "job"),
                     counted(entry.waiting_cpus(), "CPU"));
}

std::string access_to(const pb::Image& image) {
  std::vector<std::string> who = listed(image.users());
  if (!image.owner().empty()) std::erase(who, image.owner());
  if (!image.owner().empty()) who.insert(who.begin(), image.owner());
  for (const std::string& group : image.groups()) who.push_back("the group " + group);
  return who.empty() ? "everybody" : join(who, ", ");
}

std::string registration_of(const pb::Image& image) {
  return fmt::format("{} by {}", format_moment(image.registered_at()), image.registered_by());
}

std::string hosts_of(const Entry& entry) {
  std::string text = join(listed(entry.hosts()), ", ");
  if (entry.booting_hosts() > 0) text += fmt::format(" ({} booting)", entry.booting_hosts());
  if (entry.down_hosts() > 0)
    text += fmt::format("{}{} down", text.empty() ? "" : "; and ", entry.down_hosts());
  return text;
}

std::string as_text(const pb::Reply& reply) {
  const pb::ImageList& list = reply.images();
  const Entry& entry = list.entries(0);
  const pb::Image& image = entry.image();
  Rows rows;
  const auto add = [&rows](const char* label, const std::string& text) {
    if (!text.empty() && text != "-") rows.push_back({label, printable(text)});
  };
  add("Name", image.version().name());
  add("State", entry.trouble().empty() ? "ready" : "it " + entry.trouble());
  add("Description", image.description());
  add("System", image.system());
  add("Version", image.version().digest());
  add("Size", fmt::format("{}; unpacked, up to {}", approximate_size(image.version().size()),
                          approximate_size(image.version().unpacked_size())));
  add("Registered", registration_of(image));
  add("Owner", image.owner().empty() ? "the site" : image.owner());
  add("For", access_to(image));
  add("Properties", join(listed(image.properties()), ", "));
  add("Target", target_of(entry));
  add("Actual", actual_of(entry, list.bootable_hosts()));
  add("Hosts", hosts_of(entry));
  add("Cached on", counted(entry.cached_on(), "host"));
  add("Running", counted(entry.running_jobs(), "job"));
  add("Demand", demand_of(entry));
  if (entry.boots() > 0)
    add("Boots",
        fmt::format("{}, in about {:.2f} s", entry.boots(), double(entry.boot_ms()) / 1000));
  for (const std::string& failure : reply.warnings()) add("Failed on", failure);
  for (const auto& version : entry.old_versions()) add("Still in use", version_of(version));
  if (list.entries_size() > 1) {
    const Entry& next = list.entries(1);
    add("Next version", fmt::format("{}, registered {}, {}", version_of(next.image().version()),
                                    registration_of(next.image()), next.trouble()));
  }
  return table(rows);
}

}  // namespace

void print_images(const pb::ImageList& list, bool json) {
  if (json) {
    Json images = Json::array();
    for (const Entry& entry : list.entries())
      images.push_back(as_json(entry, list.bootable_hosts()));
    return print_json(images);
  }
  Rows rows{{"NAME", "VERSION", "OWNER", "SIZE", "STATE", "TARGET", "ACTUAL", "RUNNING", "DEMAND",
             "PROPERTIES"}};
  for (const Entry& entry : list.entries()) {
    const pb::Image& image = entry.image();
    rows.push_back({image.version().name(), version_of(image.version()),
                    image.owner().empty() ? "site" : image.owner(),
                    approximate_size(image.version().size()), state_of(entry), target_of(entry),
                    actual_of(entry, list.bootable_hosts()), std::to_string(entry.running_jobs()),
                    demand_of(entry), or_dash(join(listed(image.properties()), ","))});
  }
  print(table(rows));
  if (list.quota_used() > 0) {
    print(fmt::format("\nYour images take {} of your quota of {}.\n",
                      approximate_size(list.quota_used()), approximate_size(list.quota())));
  }
}

void print_image(const pb::Reply& reply, bool json) {
  const pb::ImageList& list = reply.images();
  if (list.entries().empty()) fail("the server's answer names no image");
  if (!json) return print(as_text(reply));
  Json image = as_json(list.entries(0), list.bootable_hosts());
  image["failures"] = listed(reply.warnings());
  image["next_version"] =
      list.entries_size() > 1 ? as_json(list.entries(1), list.bootable_hosts()) : Json();
  print_json(image);
}

void print_changed_image(const pb::Reply& reply, bool json) {
  if (json) return print_image(reply, true);
  pb::ImageList list = reply.images();
  list.clear_quota_used();
  print_images(list, false);
}

void print_removal(const std::string& name, bool json) {
  if (!json) return print(fmt::format("Removed {}.\n", name));
  Json removal;
  removal["removed"] = name;
  print_json(removal);
}

}  // namespace sublet::cli
