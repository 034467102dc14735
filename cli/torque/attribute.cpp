#include "cli/torque/attribute.hpp"

#include <algorithm>
#include <array>
#include <ctime>

#include "common/model/text.hpp"

namespace sublet::torque {

std::string raw_value(const pb::Attribute& attribute) {
  return attribute.time() == 0 ? attribute.value() : std::to_string(attribute.time());
}

std::string value_in(const Attributes& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &pb::Attribute::name);
  return found == attributes.end() ? "" : raw_value(*found);
}

std::string shown_value(const pb::Attribute& attribute) {
  const std::time_t time = attribute.time();
  if (time == 0) return printable(attribute.value());
  std::tm local{};
  ::localtime_r(&time, &local);
  std::array<char, 64> text;
  return {text.data(), std::strftime(text.data(), text.size(), "%a %b %e %T %Y", &local)};
}

}  // namespace sublet::torque
