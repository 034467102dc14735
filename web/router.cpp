#include "web/router.hpp"

#include <algorithm>

#include "cli/torque/command.hpp"
#include "common/model/text.hpp"
#include "common/tls/base64.hpp"
#include "web/assets.hpp"
#include "web/http/server.hpp"

namespace sublet::web {
namespace {

constexpr std::size_t most_at_once_each = HttpServer::threads / 2;
constexpr int deepest_body = 4;

int status_for(Fault fault) {
  switch (fault) {
    case Fault::unauthorized:
    case Fault::bad_user:
      return 403;
    case Fault::unknown_job:
    case Fault::unknown_node:
      return 404;
    case Fault::bad_state:
    case Fault::job_is_running:
    case Fault::queue_disabled:
    case Fault::queue_full:
    case Fault::queue_full_for_user:
      return 409;
    case Fault::host_down:
    case Fault::no_room:
      return 503;
    default:
      return 400;
  }
}

// These come with no more than the name that was not found.
std::string sentence_of(const Error& error) {
  const bool is_bare = error.fault() == Fault::unknown_job ||
                       error.fault() == Fault::unknown_queue ||
                       error.fault() == Fault::unknown_node;
  return is_bare && !std::string_view(error.what()).starts_with("submit error")
             ? torque::torque_sentence(error)
             : error.what();
}

Response failure(int status, const Error& error) {
  return with_json({{"error", sentence_of(error)}, {"code", static_cast<int>(error.fault())}},
                   status);
}

std::optional<Response> find_asset(const Target& target) {
  const std::string path = target.path.empty() ? "index.html" : join(target.path, "/");
  const auto found = assets().find("page/" + path);
  if (found == assets().end()) return std::nullopt;
  static const std::map<std::string, std::string> types{{"html", "text/html"},
                                                        {"css", "text/css"},
                                                        {"js", "text/javascript"},
                                                        {"svg", "image/svg+xml"}};
  const auto type = types.find(path.substr(path.rfind('.') + 1));
  if (type == types.end()) return std::nullopt;
  return Response{200, type->second + "; charset=utf-8", std::string(found->second)};
}

// The parameters in the path, if it is the route's.
std::optional<std::map<std::string, std::string>> match(const Route& route, const Target& target) {
  const auto pattern = split(route.path.substr(1), '/');
  if (pattern.size() != target.path.size()) return std::nullopt;
  std::map<std::string, std::string> parameters;
  for (std::size_t index = 0; index < pattern.size(); ++index) {
    if (pattern[index].starts_with('{')) {
      parameters.emplace(pattern[index].substr(1, pattern[index].size() - 2), target.path[index]);
    } else if (pattern[index] != target.path[index]) {
      return std::nullopt;
    }
  }
  return parameters;
}

void check_known(std::string_view what, const std::string& name,
                 std::span<const std::string_view> known) {
  if (std::ranges::count(known, name) == 0)
    fail(Fault::bad_value, "there is no {} '{}'{}", what, printable(name), suggestion(name, known));
}

Json parse_body(const Route& route, const std::string& text) {
  if (route.is_cim_xml || trim(text).empty()) return Json::object();
  const auto check_depth = [](int depth, Json::parse_event_t, const Json&) {
    if (depth > deepest_body) fail(Fault::bad_request, "the body is nested too deeply");
    return true;
  };
  Json body = Json::parse(text, check_depth, false);
  if (!body.is_object()) fail(Fault::bad_request, "the body must be a JSON object");
  for (const auto& item : body.items()) check_known("field", item.key(), route.fields);
  return body;
}

// A browser shows a Kerberos ticket by itself, also when another site's page makes it ask.
void check_origin(const Request& request) {
  const std::string origin = request.header("origin");
  if (request.method == "GET" || origin.empty() ||
      request.header("sec-fetch-site") == "same-origin" ||
      origin.ends_with("://" + request.header("host")))
    return;
  throw HttpError(403, "another site's page may change nothing here");
}

}  // namespace

Routes all_routes() {
  Routes all;
  for (const Routes& some : {cluster_routes(), host_routes(), job_routes(), submission_routes(),
                             event_routes(), metrics_routes(), cim_json_routes(), cim_xml_routes()})
    all.insert(all.end(), some.begin(), some.end());
  return all;
}

Response Router::handle(const Request& request) {
  Response response;
  const Route* route = nullptr;
  try {
    response = dispatch(request, route);
  } catch (const HttpError& error) {
    response = failure(error.status(), error);
  } catch (const Error& error) {
    response = failure(status_for(error.fault()), error);
  } catch (const std::exception& error) {
    response = failure(500, Error(Fault::other, error.what()));
  }
  if (response.status == 401) {
    response.headers.emplace_back("WWW-Authenticate",
                                  route->is_cim_xml ? R"(Basic realm="Sublet")" : "Bearer");
    if (takes_kerberos_) response.headers.emplace_back("WWW-Authenticate", "Negotiate");
  }
  response.headers.insert(
      response.headers.end(),
      {{"Cache-Control", "no-store"},
       {"Content-Security-Policy",
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
       {"X-Content-Type-Options", "nosniff"}});
  return response;
}

Response Router::dispatch(const Request& request, const Route*& chosen) {
  Target target = parse_target(request.target);
  if (auto asset = find_asset(target); asset && request.method == "GET") return std::move(*asset);
  std::vector<std::string> methods;
  for (const Route& route : routes_) {
    auto parameters = match(route, target);
    if (!parameters) continue;
    methods.emplace_back(route.method);
    if (route.method != request.method) continue;
    chosen = &route;
    for (const auto& [name, value] : target.query) check_known("parameter", name, route.query);
    parameters->merge(target.query);
    return call(route, {request, surveyor_, {&line_}, std::move(*parameters)});
  }
  if (methods.empty())
    throw HttpError(404, "there is no such route; /api/v1/openapi.yaml lists them");
  // CIM's clients try M-POST first, and go on to POST only after this status.
  Response response = failure(request.method == "M-POST" ? 501 : 405,
                              Error(Fault::other, "this route takes " + join(methods, " or ")));
  response.headers.emplace_back("Allow", join(methods, ", "));
  return response;
}

Response Router::call(const Route& route, Call call) {
  if (route.is_open) return route.handle(call);
  check_origin(call.request);
  call.session = sign_in(call.request, route);
  const auto place = take_place(call.session.user.name());
  call.body = parse_body(route, call.request.body);
  Response response = route.handle(call);
  if (const std::string& answer = call.session.user.answer(); !answer.empty())
    response.headers.emplace_back("WWW-Authenticate", "Negotiate " + tls::to_base64(answer));
  return response;
}

Session Router::sign_in(const Request& request, const Route& route) const {
  const std::string header = request.header("authorization");
  const auto parts = words(header);
  const std::string scheme = parts.size() == 2 ? lower_case(parts[0]) : "";
  Session session{.line = &line_, .address = request.address};
  pb::WebCall call;
  call.mutable_identify();
  if (scheme == "bearer") session.token = parts[1];
  if (scheme == "negotiate") call.set_negotiate(tls::from_base64(parts[1]).value_or(""));
  if (scheme == "basic" && route.is_cim_xml) {
    const std::string pair = tls::from_base64(parts[1]).value_or("");
    session.token = pair.substr(pair.find(':') + 1);
  }
  if (session.token.empty() && call.negotiate().empty()) {
    throw HttpError(401, route.is_cim_xml
                             ? "give a token from `sublet token` as the password"
                             : "send a token from `sublet token` as Authorization: Bearer TOKEN");
  }
  session.user = session.ask(std::move(call)).user();
  if (session.token.empty()) session.token = session.user.token();
  return session;
}

std::shared_ptr<void> Router::take_place(const std::string& user) {
  const std::scoped_lock lock(mutex_);
  if (places_[user] == most_at_once_each)
    throw HttpError(429, fmt::format("you have {} requests under way", most_at_once_each));
  ++places_[user];
  return {this, [this, user](void*) {
            const std::scoped_lock later(mutex_);
            --places_[user];
          }};
}

}  // namespace sublet::web
