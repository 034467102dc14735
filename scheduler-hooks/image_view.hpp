// What the scheduler knows of an image.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "common/model/duration.hpp"
#include "common/model/image.hpp"

namespace sublet::scheduler {

struct ImageView {
  std::string name;                            // with its owner, if it has one
  std::string owner;                           // empty for the site
  std::vector<std::string> properties;         // in lower case; its bare name is one
  std::optional<std::set<std::string>> users;  // who may use it; nothing for everybody
  Ratio ratio;
  Milliseconds boot_time{};                     // as measured, like the next
  Milliseconds fetch_time{};                    // on a host that lacks it
  std::string trouble;                          // why no host boots it; completes "the image ..."
  std::map<std::string, std::string> failures;  // why these nodes do not
  bool is_disk = false;                         // so it runs only as a cluster's node

  bool operator==(const ImageView&) const = default;
};

}  // namespace sublet::scheduler
