#include "web/call.hpp"

#include <algorithm>

#include "common/model/text.hpp"
#include "common/wire/versions.hpp"

namespace sublet::web {
namespace {

constexpr Seconds patience{60};

}  // namespace

pb::WebAnswer Session::ask(pb::WebCall call) const {
  call.set_token(token);
  call.set_address(address);
  pb::WebAnswer answer = line->ask(std::move(call), patience);
  const pb::Reply& reply = answer.reply();
  if (answer.is_stranger()) throw HttpError(401, reply.error());
  if (reply.fault() != 0) throw Error(static_cast<Fault>(reply.fault()), reply.error());
  return answer;
}

pb::Reply Session::ask(pb::Request request) const {
  pb::WebCall call;
  request.set_version(wire::latest_protocol);
  *call.mutable_request() = std::move(request);
  return std::move(*ask(std::move(call)).mutable_reply());
}

pb::Tallies Session::tallies() const {
  pb::WebCall call;
  call.mutable_tallies();
  return ask(std::move(call)).tallies();
}

std::string Call::text(const std::string& name) const {
  return parameters.contains(name) ? parameters.at(name) : "";
}

std::uint64_t Call::number(const std::string& name, std::uint64_t usual, std::uint64_t least,
                           std::uint64_t most) const {
  if (text(name).empty()) return usual;
  const auto value = parse_unsigned(text(name));
  if (!value || *value < least || *value > most)
    fail(Fault::bad_value, "{} must be a whole number from {} to {}", name, least, most);
  return *value;
}

bool Call::flag(const std::string& name) const {
  constexpr std::array<std::string_view, 2> words{"false", "true"};
  return parameters.contains(name) && choice(name, words) != 0;
}

std::optional<std::size_t> Call::choice(const std::string& name,
                                        std::span<const std::string_view> choices) const {
  if (text(name).empty()) return std::nullopt;
  const auto found = std::ranges::find(choices, lower_case(text(name)));
  if (found == choices.end()) {
    fail(Fault::bad_value, "{} must be one of {}", name,
         join(std::vector<std::string>(choices.begin(), choices.end()), ", "));
  }
  return found - choices.begin();
}

Response with_json(const Json& value, int status) {
  return {status, "application/json", cli::to_text(value) + '\n'};
}

Json page_of(Json items, const std::string& next) {
  return {{"items", std::move(items)}, {"next", cli::or_null(next)}};
}

Response with_warnings(const pb::Reply& reply) {
  return with_json({{"warnings", reply.warnings()}});
}

Json attributes_as_json(const google::protobuf::RepeatedPtrField<pb::Attribute>& attributes) {
  Json object = Json::object();
  for (const pb::Attribute& attribute : attributes) {
    Json& value = object[attribute.name()];
    const std::string before = value.is_string() ? value.get<std::string>() + "," : "";
    value = attribute.time() != 0 ? Json(attribute.time()) : Json(before + attribute.value());
  }
  return object;
}

}  // namespace sublet::web
