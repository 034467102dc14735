#include "server-integration/cloud/openstack/session.hpp"

#include <set>
#include <thread>

#include "common/model/text.hpp"

namespace sublet::openstack {
namespace {

using namespace std::chrono_literals;

constexpr int most_tries = 5;
constexpr Seconds longest_pause{30};

// Nova has {"forbidden": {"message": ...}}, and Keystone {"error": {"message": ...}}.
[[noreturn]] void refuse(std::string_view service, const http::Response& response) {
  const Json body = Json::parse(response.body, nullptr, false);
  const bool has_message = body.is_object() && !body.empty() && body.front().is_object() &&
                           body.front().value("message", Json()).is_string();
  fail("{} answers {}{}", service, response.status,
       has_message ? ": " + printable(body.front().value("message", "")) : "");
}

// Older clouds say "too many requests" with 413, which without this header is about a quota.
bool asks_for_a_pause(const http::Response& response) {
  return response.status == 429 ||
         (response.status == 413 && response.headers.contains("retry-after") &&
          response.headers.at("retry-after") != "0");
}

std::string compute_url(const Json& catalog, const Credentials& credentials) {
  for (const Json& service : catalog) {
    if (service.at("type") != "compute") continue;
    for (const Json& endpoint : service.at("endpoints")) {
      const bool is_there =
          credentials.region.empty() || endpoint.value("region_id", Json()) == credentials.region;
      if (is_there && endpoint.at("interface") == credentials.interface)
        return http::parse_url(endpoint.at("url"));
    }
  }
  fail("Keystone's catalog has no {} compute endpoint{}", credentials.interface,
       credentials.region.empty() ? "" : " in the region " + credentials.region);
}

}  // namespace

Session::Session(Credentials credentials, const os::Path& cache_folder)
    : credentials_(std::move(credentials)) {
  const std::string who =
      credentials_.tokens_url + credentials_.region + credentials_.interface + credentials_.request;
  cache_ = cache_folder / fmt::format("openstack-{:016x}", std::hash<std::string>()(who));
  const std::string cached = os::try_read_file(cache_).value_or("");
  if (const auto fields = words(cached); fields.size() == 2) {
    token_ = fields[0];
    nova_ = fields[1];
  }
}

http::Response Session::send(const http::Request& request, bool may_repeat) const {
  Milliseconds pause = 250ms;
  for (int tries = 1;; ++tries, pause *= 2) {
    try {
      http::Response response = http::call(request, credentials_.http);
      const bool may_pass = asks_for_a_pause(response) || (may_repeat && response.status >= 500);
      if (tries == most_tries || !may_pass) return response;
      const auto wish = parse_unsigned(response.headers["retry-after"]).value_or(0);
      pause = std::max<Milliseconds>(pause,
                                     Seconds(std::min<std::uint64_t>(wish, longest_pause.count())));
    } catch (const Error&) {
      if (tries == most_tries || !may_repeat) throw;
    }
    std::this_thread::sleep_for(std::min<Milliseconds>(pause, longest_pause));
  }
}

void Session::log_in() {
  http::Response response = send({.method = "POST",
                                  .url = credentials_.tokens_url,
                                  .headers = {{"Content-Type", "application/json"}},
                                  .body = credentials_.request},
                                 true);
  if (!response.is_good()) refuse("Keystone", response);
  token_ = response.headers["x-subject-token"];
  nova_ = compute_url(Json::parse(response.body).at("token").at("catalog"), credentials_);
  try {
    os::replace_file(cache_, fmt::format("{} {}\n", token_, nova_));
  } catch (const Error&) {
    std::filesystem::remove(cache_);  // another run was writing it; the next one logs in
  }
}

// A token is used until Nova refuses it, which needs no two clocks to agree.
http::Response Session::call_nova(const std::string& method, const std::string& path,
                                  const std::string& body) {
  const auto attempt = [&] {
    http::Request request{
        method, nova_ + path, {{"X-Auth-Token", token_}, {"Accept", "application/json"}}, body};
    if (!body.empty()) request.headers["Content-Type"] = "application/json";
    return send(request, method != "POST");
  };
  if (token_.empty()) log_in();
  try {
    if (http::Response response = attempt(); response.status != 401) return response;
  } catch (const Error&) {
    std::filesystem::remove(cache_);  // the endpoint may have moved
    throw;
  }
  log_in();
  return attempt();
}

Json Session::get(const std::string& path) {
  const http::Response response = call_nova("GET", path, "");
  if (!response.is_good()) refuse("Nova", response);
  return Json::parse(response.body);
}

void Session::post(const std::string& path, const Json& body) {
  const http::Response response = call_nova("POST", path, body.dump());
  if (!response.is_good()) refuse("Nova", response);
}

void Session::remove(const std::string& path) {
  const http::Response response = call_nova("DELETE", path, "");
  if (!response.is_good() && response.status != 404) refuse("Nova", response);
}

// By marker, and not by the link's address: that is often wrong behind a proxy, and would get our
// token.
std::vector<Json> Session::get_all(const std::string& path, const std::string& collection) {
  std::vector<Json> items;
  std::set<std::string> markers;
  for (std::string query;;) {
    const Json page = get(path + query);
    const Json& more = page.at(collection);
    items.insert(items.end(), more.begin(), more.end());
    const auto is_next = [](const Json& link) { return link.value("rel", "") == "next"; };
    const Json links = page.value(collection + "_links", Json::array());
    if (more.empty() || std::none_of(links.begin(), links.end(), is_next)) return items;
    const std::string marker = more.back().at("id");
    if (!markers.insert(marker).second) fail("Nova gives the same page of {} again", collection);
    query = fmt::format("{}marker={}", path.find('?') == std::string::npos ? '?' : '&',
                        http::escape(marker));
  }
}

}  // namespace sublet::openstack
