// Registering, amending, approving and removing images.
#include <algorithm>

#include "common/model/error.hpp"
#include "common/model/text.hpp"
#include "server-integration/images/registry.hpp"

namespace sublet::server {
namespace {

using Names = google::protobuf::RepeatedPtrField<std::string>;

constexpr int longest_list = 256;
constexpr std::size_t longest_word = 64;
constexpr std::size_t longest_description = 500;

std::string checked_property(std::string_view word) {
  if (!is_plain_name(word) || word.size() > longest_word || parse_unsigned(word)) {
    fail(Fault::bad_value,
         "'{}' is not a property; use up to {} letters, digits, '.', '_' and '-', not only digits",
         printable(word.substr(0, 2 * longest_word)), longest_word);
  }
  return lower_case(word);
}

// Directories have names with blanks and backslashes, but a pattern would match nobody.
std::string checked_account(std::string_view word) {
  if (word.empty() || word.size() > longest_word || printable(word) != word ||
      word.find_first_of("*,:") != std::string_view::npos || word.starts_with('@')) {
    fail(Fault::bad_value, "'{}' is not the name of a user or a group",
         printable(word.substr(0, 2 * longest_word)));
  }
  return std::string(word);
}

Names checked_list(const Names& words, std::string (*checked)(std::string_view)) {
  if (words.size() > longest_list)
    fail(Fault::bad_value, "an image's lists hold up to {} names each", longest_list);
  Names list;
  for (const std::string& word : words) {
    std::string name = checked(trim(word));
    if (std::ranges::count(list, name) == 0) list.Add(std::move(name));
  }
  return list;
}

std::string checked_share(const std::string& text) {
  return text.empty() ? text : to_string(parse_host_share(text));
}

void copy_field(const std::string& field, const pb::Image& wish, pb::Image& image) {
  if (field == "properties") {
    *image.mutable_properties() = checked_list(wish.properties(), checked_property);
  } else if (field == "users") {
    *image.mutable_users() = checked_list(wish.users(), checked_account);
  } else if (field == "groups") {
    *image.mutable_groups() = checked_list(wish.groups(), checked_account);
  } else if (field == "description") {
    if (wish.description().size() > longest_description)
      fail(Fault::bad_value, "a description has up to {} bytes", longest_description);
    image.set_description(wish.description());
  } else if (field == "at_least") {
    image.set_at_least(checked_share(wish.at_least()));
  } else if (field == "at_most") {
    image.set_at_most(checked_share(wish.at_most()));
  } else {
    fail(Fault::bad_request, "an image has no setting '{}'", printable(field));
  }
}

// Hosts that leave can make a set impossible, and the way out must stay open.
bool only_lowers_minimum(const Ratio& before, const Ratio& after) {
  if (!after.at_least) return true;
  return before.at_least && before.at_most == after.at_most &&
         before.at_least->is_percentage == after.at_least->is_percentage &&
         after.at_least->amount <= before.at_least->amount;
}

void copy_version(const pb::Image& from, pb::Image& to) {
  *to.mutable_version() = from.version();
  to.set_system(from.system());
  to.set_registered_at(from.registered_at());
  to.set_registered_by(from.registered_by());
  to.set_approved(from.approved());
}

// How long it takes to boot is the best guess for its successor.
void forget_version(pb::ImageRecord& record) {
  record.clear_proposed();
  record.clear_fetch_ms();
  record.clear_boots();
  record.clear_failures();
  record.clear_verdict();
  record.clear_damage();
}

}  // namespace

pb::Image ImageRegistry::amended(const pb::Image& wish, const std::set<std::string>& fields,
                                 unsigned bootable_hosts) const {
  const std::string& name = wish.version().name();
  const auto known = records_.find(name);
  pb::Image image = known == records_.end() ? pb::Image() : known->second.image();
  image.mutable_version()->set_name(name);
  image.set_owner(parse_image_name(name).owner);
  image.mutable_version()->set_untrusted(!image.owner().empty());
  const Ratio before = ratio_of(image);
  for (const std::string& field : fields) copy_field(field, wish, image);

  const Ratio after = ratio_of(image);
  if (after != Ratio{} && !image.owner().empty())
    fail(Fault::bad_value, "only the site's images have a share of the hosts, and {} is a user's",
         name);
  if (after != Ratio{} && !image.version().machine().empty())
    fail(Fault::bad_value,
         "{} is a whole disk, which runs only in clusters and has no share of the hosts", name);
  if (only_lowers_minimum(before, after)) return image;
  std::vector<std::pair<std::string, Ratio>> ratios{{name, after}};
  for (const auto& [other, record] : records_) {
    if (other != name) ratios.emplace_back(other, ratio_of(record.image()));
  }
  check_ratios(ratios, bootable_hosts);
  return image;
}

void ImageRegistry::amend(const pb::Image& image, const std::string& by) {
  const std::string& name = image.version().name();
  *records_.at(name).mutable_image() = image;
  changed(name);
  log_.push_back(fmt::format("image {} amended by {}", name, by));
}

void ImageRegistry::put(const pb::Image& image, bool needs_no_approval, const std::string& by) {
  const std::string& name = image.version().name();
  const std::string& digest = image.version().digest();
  pb::ImageRecord& record = records_[name];
  const pb::Image before = std::exchange(*record.mutable_image(), image);
  changed(name);
  if (digest == before.version().digest()) {
    record.mutable_image()->set_approved(image.approved() || before.approved());
    record.clear_proposed();
    log_.push_back(fmt::format("image {} registered again by {}", name, by));
  } else if (before.approved() && !image.approved() && !needs_no_approval) {
    copy_version(image, *record.mutable_proposed());
    copy_version(before, *record.mutable_image());
    log_.push_back(
        fmt::format("image {}: version {} proposed by {}", name, short_digest(digest), by));
  } else {
    forget_version(record);
    log_.push_back(
        fmt::format("image {}: version {} registered by {}", name, short_digest(digest), by));
  }
}

void ImageRegistry::approve(const std::string& name, const std::string& digest,
                            const std::string& by) {
  pb::ImageRecord& record = records_.at(name);
  pb::Image newest = record.has_proposed() ? record.proposed() : record.image();
  const std::string version = short_digest(newest.version().digest());
  if (!newest.version().digest().starts_with(lower_case(digest))) {
    fail(Fault::bad_state, "the newest version of {} is {}, not {}", name, version,
         printable(digest));
  }
  if (newest.approved()) return;
  if (record.has_proposed()) forget_version(record);
  newest.set_approved(true);
  copy_version(newest, *record.mutable_image());
  changed(name);
  log_.push_back(fmt::format("image {}: version {} approved by {}", name, version, by));
}

void ImageRegistry::remove(const std::string& name, const std::string& by) {
  records_.erase(name);
  changed(name);
  log_.push_back(fmt::format("image {} removed by {}", name, by));
}

}  // namespace sublet::server
