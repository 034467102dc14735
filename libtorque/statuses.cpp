#include "libtorque/statuses.hpp"

#include <map>
#include <mutex>

namespace sublet::libtorque {
namespace {

std::mutex mutex;
std::map<const batch_status*, std::unique_ptr<Statuses>> handed_out;

bool is_wanted(std::string_view name, std::string_view resource, const attrl* wanted) {
  for (const attrl* each = wanted; each != nullptr; each = each->next) {
    const bool fits_resource =
        each->resource == nullptr || *each->resource == '\0' || resource == each->resource;
    if (each->name != nullptr && name == each->name && fits_resource) return true;
  }
  return wanted == nullptr;
}

}  // namespace

void Statuses::add(const std::string& name, const torque::Attributes& attributes,
                   const attrl* wanted) {
  batch_status* before = statuses_.empty() ? nullptr : &statuses_.back();
  batch_status& status = statuses_.emplace_back(batch_status{.name = keep(name)});
  if (before != nullptr) before->next = &status;
  attrl** next = &status.attribs;
  for (const pb::Attribute& attribute : attributes) {
    const auto dot = attribute.name().find('.');
    const std::string stem = attribute.name().substr(0, dot);
    const std::string resource = dot == std::string::npos ? "" : attribute.name().substr(dot + 1);
    if (!is_wanted(stem, resource, wanted)) continue;
    *next = &attributes_.emplace_back(attrl{.name = keep(stem),
                                            .resource = resource.empty() ? nullptr : keep(resource),
                                            .value = keep(torque::raw_value(attribute))});
    next = &(*next)->next;
  }
}

batch_status* Statuses::hand_out(std::unique_ptr<Statuses> statuses) {
  if (statuses->statuses_.empty()) return nullptr;
  batch_status* first = &statuses->statuses_.front();
  const std::scoped_lock lock(mutex);
  handed_out[first] = std::move(statuses);
  return first;
}

void Statuses::take_back(const batch_status* first) {
  const std::scoped_lock lock(mutex);
  handed_out.erase(first);
}

}  // namespace sublet::libtorque
