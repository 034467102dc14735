#pragma once

#include <nlohmann/json.hpp>

namespace sublet::cli {

using Json = nlohmann::ordered_json;

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

// Users' text need not be UTF-8, and JSON must be.
inline std::string to_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace sublet::cli
