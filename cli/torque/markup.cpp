#include "cli/torque/markup.hpp"

#include <nlohmann/json.hpp>

#include "common/model/error.hpp"
#include "common/model/job.hpp"
#include "common/model/text.hpp"

namespace sublet::torque {
namespace {

using Json = nlohmann::ordered_json;

constexpr int status_of_deleted = exit_status::signalled + 9;

std::string dumped(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

// XML has no way to write most control characters, nor bytes that are not UTF-8.
std::string xml_text(std::string_view bytes) {
  std::string text = printable(bytes);
  if (std::ranges::any_of(text, [](char c) { return (c & 0x80) != 0; }))
    text = Json::parse(dumped(text)).get<std::string>();
  for (const char* no_character : {"\xef\xbf\xbe", "\xef\xbf\xbf"}) {
    for (std::size_t at = 0; (at = text.find(no_character, at)) != std::string::npos;)
      text.replace(at, 3, "\ufffd");
  }
  std::string escaped;
  for (const char c : text) {
    if (c == '<' || c == '>') {
      escaped += c == '<' ? "&lt;" : "&gt;";
    } else {
      escaped += c == '&' ? std::string("&amp;") : std::string(1, c);
    }
  }
  return escaped;
}

// A name cannot start with a digit, as that of a licence or a requeue's reason may.
std::string element(std::string_view name, std::string_view markup) {
  return fmt::format("<{0}{1}>{2}</{0}{1}>", std::isalpha(name[0]) != 0 ? "" : "_", name, markup);
}

}  // namespace

std::string as_xml(std::string_view kind, std::string_view key, std::string_view name,
                   const Attributes& attributes) {
  std::vector<std::pair<std::string_view, std::string>> children{{key, xml_text(name)}};
  for (const pb::Attribute& attribute : attributes) {
    const std::string_view whole = attribute.name();
    const std::string_view outer = whole.substr(0, whole.find('.'));
    const std::string text = xml_text(raw_value(attribute));
    if (children.back().first != outer) children.emplace_back(outer, "");
    children.back().second += outer == whole ? text : element(whole.substr(outer.size() + 1), text);
  }
  std::string markup;
  for (const auto& [child, inside] : children) markup += element(child, inside);
  return element(kind, markup);
}

std::string as_json_member(const pb::JobSummary& job) {
  Json object = Json::object();
  for (const pb::Attribute& attribute : job.attributes()) {
    const std::string& name = attribute.name();
    const std::string text = attribute.time() == 0 ? attribute.value() : shown_value(attribute);
    const auto dot = name.find('.');
    const auto number = parse_signed(text);
    if (dot != std::string::npos) {
      object[name.substr(0, dot)][name.substr(dot + 1)] = number ? Json(*number) : Json(text);
    } else if (name == "exit_status" || name == "Priority" || name == "session_id") {
      object[name == "exit_status" ? "Exit_status" : name] = number.value_or(0);
    } else {
      object[name] = text;
    }
  }
  if (job.state() == "C") object["job_state"] = "F";
  // The dialect's readers know no other sign of a deletion.
  if (job.state() == "C" && job.was_deleted()) object["Exit_status"] = status_of_deleted;
  return fmt::format("{}:{}", dumped(job.id()), dumped(object, 4));
}

}  // namespace sublet::torque
