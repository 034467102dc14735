#pragma once

#include <google/protobuf/repeated_field.h>

#include <algorithm>

namespace sublet::server {

// Like std::erase_if.
template <class Item, class Predicate>
std::ptrdiff_t erase_if(google::protobuf::RepeatedPtrField<Item>& items, Predicate is_unwanted) {
  const auto end = std::remove_if(items.begin(), items.end(), is_unwanted);
  const std::ptrdiff_t count = items.end() - end;
  items.erase(end, items.end());
  return count;
}

}  // namespace sublet::server
