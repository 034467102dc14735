#include "server-integration/images/registry.hpp"

#include <algorithm>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet::server {
namespace {

constexpr const char* image_kind = "image";
constexpr const char* groups_kind = "image_user_groups";

std::optional<std::set<std::string>> users_of(
    const pb::Image& image, const std::map<std::string, std::vector<std::string>>& groups_by_user) {
  if (image.owner().empty() && image.users().empty() && image.groups().empty()) return std::nullopt;
  std::set<std::string> users(image.users().begin(), image.users().end());
  if (!image.owner().empty()) users.insert(image.owner());
  if (image.groups().empty()) return users;
  for (const auto& [user, groups] : groups_by_user) {
    if (std::ranges::find_first_of(groups, image.groups()) != groups.end()) users.insert(user);
  }
  return users;
}

}  // namespace

ImageRegistry::ImageRegistry(const Entries& stored) {
  for (const auto& [key, bytes] : stored) {
    const auto& [kind, name] = key;
    if (kind == groups_kind) {
      const auto user = parse_entry<pb::UserGroups>(key, bytes);
      groups_[name] = {user.groups().begin(), user.groups().end()};
    } else if (kind == image_kind) {
      records_[name] = parse_entry<pb::ImageRecord>(key, bytes);
      for (const auto& failure : records_[name].failures()) {
        if (failure.left_out_until() != 0) reviews_.emplace(failure.left_out_until(), name);
      }
    }
  }
}

void ImageRegistry::note_groups(const Caller& caller) {
  if (caller.name.empty()) return;
  std::vector<std::string>& known = groups_[caller.name];
  if (known == caller.groups) return;
  known = caller.groups;
  unsaved_groups_.insert(caller.name);
  views_differ_ |= std::ranges::any_of(
      records_, [](const auto& record) { return !record.second.image().groups().empty(); });
}

void ImageRegistry::changed(const std::string& name) {
  unsaved_records_.insert(name);
  views_differ_ = true;
}

bool ImageRegistry::take_changes(Changes& changes, std::vector<std::string>& log) {
  for (const std::string& name : std::exchange(unsaved_records_, {})) {
    const auto record = records_.find(name);
    changes.entries[{image_kind, name}] =
        record == records_.end() ? std::nullopt : std::optional(record->second.SerializeAsString());
  }
  for (const std::string& name : std::exchange(unsaved_groups_, {})) {
    pb::UserGroups user;
    for (const std::string& group : groups_.at(name)) user.add_groups(group);
    changes.entries[{groups_kind, name}] = user.SerializeAsString();
  }
  for (std::string& line : std::exchange(log_, {})) log.push_back(std::move(line));
  return std::exchange(views_differ_, false);
}

std::vector<scheduler::ImageView> ImageRegistry::views(const Settings& settings) const {
  std::vector<scheduler::ImageView> views;
  for (const auto& [name, record] : records_) {
    const pb::Image& image = record.image();
    scheduler::ImageView& view = views.emplace_back();
    view.name = name;
    view.owner = image.owner();
    view.is_disk = !image.version().machine().empty();
    view.properties = {parse_image_name(name).name};
    for (const std::string& property : image.properties()) {
      if (property != view.properties[0]) view.properties.push_back(property);
    }
    view.users = users_of(image, groups_);
    view.ratio = ratio_of(image);
    view.boot_time = expected_boot_time(record);
    view.fetch_time = expected_fetch_time(record);
    view.trouble = trouble_with(record, settings);
    for (const auto& failure : record.failures()) {
      if (failure.left_out_until() != 0) view.failures[failure.slot()] = failure.error();
    }
  }
  return views;
}

const pb::ImageVersion* ImageRegistry::current(const std::string& name) const {
  const auto record = records_.find(name);
  return record == records_.end() ? nullptr : &record->second.image().version();
}

std::string trouble_with(const pb::ImageRecord& record, const Settings& settings) {
  const pb::Image& image = record.image();
  const std::string& name = image.version().name();
  if (!image.owner().empty()) {
    const std::string_view rule = settings.server.text("user_images");
    if (rule == "none") return "is a user's own, and the server's user_images is none";
    if (rule != "all" && !image.approved())
      return fmt::format("awaits approval; a manager can run: sublet image approve {}", name);
  }
  if (!record.damage().empty()) {
    return fmt::format("is damaged in the server's store ({}); build or import it again",
                       record.damage());
  }
  if (record.verdict().empty()) return "";
  return fmt::format(
      "keeps failing to boot ({}); register a new version, or run: sublet image retry {}",
      record.verdict(), name);
}

Ratio ratio_of(const pb::Image& image) {
  Ratio ratio;
  if (!image.at_least().empty()) ratio.at_least = parse_host_share(image.at_least());
  if (!image.at_most().empty()) ratio.at_most = parse_host_share(image.at_most());
  return ratio;
}

}  // namespace sublet::server
