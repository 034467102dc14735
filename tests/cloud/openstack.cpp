#include "tests/cloud/openstack.hpp"

#include <regex>

#include "common/os/process.hpp"
#include "common/tls/base64.hpp"

namespace sublet::test {
namespace {

using httplib::Request;
using httplib::Response;
using Json = nlohmann::json;

constexpr std::size_t page_size = 2;

void refuse(Response& response, int status, const char* kind, const std::string& message) {
  answer(response, status, {{kind, {{"code", status}, {"message", message}}}});
}

bool knows(const Json& auth) {
  return auth == Json::parse(R"({
           "identity": {"methods": ["password"], "password": {"user":
             {"name": "sublet", "domain": {"name": "Default"}, "password": "s\"cret"}}},
           "scope": {"project": {"name": "batch", "domain": {"name": "Default"}}}})") ||
         auth == Json::parse(R"({"identity": {"methods": ["application_credential"],
           "application_credential": {"id": "lab", "secret": "word"}}})");
}

// Nova's schema has no additional properties.
bool is_valid(const Json& server) {
  const std::set<std::string> known{"name",      "imageRef",         "flavorRef",
                                    "user_data", "networks",         "security_groups",
                                    "key_name",  "availability_zone"};
  for (const auto& [key, value] : server.items()) {
    if (!known.contains(key)) return false;
  }
  const std::string data = server.value("user_data", "");
  return server.contains("name") && server.contains("imageRef") &&
         server.value("flavorRef", "") == "42" && data.size() <= 65535 && tls::from_base64(data);
}

}  // namespace

OpenStack::OpenStack(std::string command) : command_(std::move(command)) {
  const auto nova = [this](auto handle) {
    return [this, handle](const Request& request, Response& response) {
      if (!intercepts(request, response)) handle(request, response);
    };
  };
  web_.routes.Post("/identity/v3/auth/tokens", std::bind_front(&OpenStack::log_in, this));
  web_.routes.Get(
      "/compute/v2.1/flavors", nova([](const Request&, Response& response) {
        answer(
            response, 200,
            Json::parse(
                R"({"flavors": [{"id": "1", "name": "m1.tiny"}, {"id": "42", "name": "m1.small"}]})"));
      }));
  web_.routes.Get("/compute/v2.1/servers/detail", nova(std::bind_front(&OpenStack::list, this)));
  web_.routes.Post("/compute/v2.1/servers", nova(std::bind_front(&OpenStack::create, this)));
  web_.routes.Delete("/compute/v2.1/servers/(.+)", nova(std::bind_front(&OpenStack::remove, this)));
  web_.start();
}

OpenStack::~OpenStack() {
  const std::scoped_lock lock(mutex_);
  state_.holds_a_reply = false;
}

void OpenStack::log_in(const Request& request, Response& response) {
  if (request.get_header_value("Content-Type") != "application/json" ||
      !knows(Json::parse(request.body).at("auth")))
    return refuse(response, 401, "error", "The request you have made requires authentication.");
  const std::scoped_lock lock(mutex_);
  response.set_header("X-Subject-Token",
                      *state_.tokens.insert(fmt::format("token{}", ++state_.logins)).first);
  const auto endpoint = [this](const char* region, const char* interface, const char* path) {
    return Json{{"region_id", region}, {"interface", interface}, {"url", web_.url() + path}};
  };
  const Json compute{{"type", "compute"},
                     {"endpoints",
                      {endpoint("One", "public", "/elsewhere"), endpoint("Two", "admin", "/admin"),
                       endpoint("Two", "public", "/compute/v2.1")}}};
  const Json image{{"type", "image"},
                   {"endpoints", Json::array({endpoint("Two", "public", "/image")})}};
  answer(response, 201, {{"token", {{"catalog", {image, compute}}}}});
}

bool OpenStack::intercepts(const Request& request, Response& response) {
  const std::scoped_lock lock(mutex_);
  std::deque<int>& statuses = state_.statuses[request.method];
  if (!state_.tokens.contains(request.get_header_value("X-Auth-Token"))) {
    refuse(response, 401, "error", "The request you have made requires authentication.");
    return true;
  }
  if (statuses.empty()) return false;
  if (statuses.front() == 429) response.set_header("Retry-After", "1");
  response.status = statuses.front();
  response.set_content("<html>Try later</html>", "text/html");
  statuses.pop_front();
  return true;
}

// A full page has a link to the next, also if that is empty.
void OpenStack::list(const Request& request, Response& response) {
  const std::scoped_lock lock(mutex_);
  const std::string marker = request.get_param_value("marker");
  if (!marker.empty()) ++state_.later_pages;
  const std::regex filter(request.get_param_value("name"));
  Json page{{"servers", Json::array()}};
  for (auto next = state_.servers.upper_bound(marker);
       next != state_.servers.end() && page["servers"].size() < page_size; ++next) {
    if (std::regex_search(next->second["name"].get<std::string>(), filter))
      page["servers"].push_back(next->second);
  }
  if (page["servers"].size() == page_size)
    page["servers_links"] =
        Json::array({{{"rel", "next"}, {"href", "http://behind.a.proxy.invalid/"}}});
  answer(response, 200, page);
}

std::string OpenStack::enter(const std::string& name) {
  std::string id = fmt::format("00000000-0000-4000-8000-{:012}", ++last_id_);
  state_.servers[id] = {
      {"id", id}, {"name", name}, {"status", "ACTIVE"}, {"OS-EXT-STS:task_state", nullptr}};
  return id;
}

void OpenStack::add_server(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  enter(name);
}

void OpenStack::create(const Request& request, Response& response) {
  const Json wish = Json::parse(request.body).at("server");
  if (!is_valid(wish))
    return refuse(response, 400, "badRequest", "Invalid input for field/attribute server.");
  std::unique_lock lock(mutex_);
  if (state_.servers.size() >= state_.quota)
    return refuse(response, 403, "forbidden",
                  "Quota exceeded for instances: Requested 1, but already used all");
  state_.requests.push_back(wish);
  const std::string id = enter(wish["name"]);
  const Fate fate = state_.fates.empty() ? Fate::joins : state_.fates.front();
  if (!state_.fates.empty()) state_.fates.pop_front();
  if (fate == Fate::error)
    state_.servers[id].update(
        {{"status", "ERROR"}, {"fault", {{"code", 500}, {"message", "No valid host was found."}}}});
  if (fate == Fate::reply_is_an_error)
    return refuse(response, 500, "computeFault", "Unexpected API Error.");
  state_.holds_a_reply |= fate == Fate::reply_is_held;
  lock.unlock();

  if (fate == Fate::reply_is_held)
    wait_until("the reply may go",
               [this] { return !with_state([](State& state) { return state.holds_a_reply; }); });
  if (fate == Fate::joins || fate == Fate::reply_is_held) {
    os::Pipe input = os::make_pipe();
    os::write_all(input.write.get(),
                  tls::from_base64(wish["user_data"].get<std::string>()).value());
    input.write = {};
    os::run({.arguments = {command_, "create", wish["name"]}, .descriptors = {input.read.get()}});
  }
  answer(response, 202, {{"server", {{"id", id}}}});
}

void OpenStack::remove(const Request& request, Response& response) {
  const std::scoped_lock lock(mutex_);
  const auto server = state_.servers.extract(request.matches[1]);
  if (!server) return refuse(response, 404, "itemNotFound", "Instance could not be found.");
  os::run({{command_, "delete", server.mapped()["name"]}});
  response.status = 204;
}

}  // namespace sublet::test
