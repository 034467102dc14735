#pragma once

#include <span>

#include "cli/json/values.hpp"
#include "web/http/encoding.hpp"
#include "web/http/message.hpp"
#include "web/line.hpp"

namespace sublet::web {

using cli::Json;

// A refusal for which HTTP has a status, and TORQUE no code.
class HttpError : public Error {
 public:
  HttpError(int status, const std::string& sentence)
      : Error(status == 401 ? Fault::unauthorized : Fault::other, sentence), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

// Asks the server in one user's name. Each call blocks, and throws the server's refusal.
struct Session {
  Line* line = nullptr;
  std::string token;
  std::string address;
  pb::WebUser user;

  pb::WebAnswer ask(pb::WebCall call) const;
  pb::Reply ask(pb::Request request) const;
  pb::Tallies tallies() const;
};

class Surveyor;

// One request, on its way through its route. The readers throw for a bad value.
struct Call {
  const Request& request;
  Surveyor& surveyor;
  Session session;
  std::map<std::string, std::string> parameters;  // from the path and the query
  Json body;                                      // an object

  // Empty if it is not given.
  std::string text(const std::string& name) const;
  std::uint64_t number(const std::string& name, std::uint64_t usual, std::uint64_t least = 0,
                       std::uint64_t most = INT64_MAX) const;
  bool flag(const std::string& name) const;
  // Its place among the choices.
  std::optional<std::size_t> choice(const std::string& name,
                                    std::span<const std::string_view> choices) const;
  std::size_t limit() const { return number("limit", 100, 1, 1000); }

  template <class Value>
  Value field(const std::string& name, std::string_view kind, const Value& usual = {}) const {
    try {
      return body.contains(name) ? body.at(name).get<Value>() : usual;
    } catch (const Json::exception&) {
      fail(Fault::bad_value, "{} must be {}", name, kind);
    }
  }
};

Response with_json(const Json& value, int status = 200);
// `next` is the cursor of the following page, or empty.
Json page_of(Json items, const std::string& next);
Response with_warnings(const pb::Reply& reply);
// As `qstat -f` and qmgr name them. A time is a number, and the rest is text.
Json attributes_as_json(const google::protobuf::RepeatedPtrField<pb::Attribute>& attributes);

}  // namespace sublet::web
