// sublet-openstack CREDENTIALS list | create NAME | delete ID
//
// The command interface of docs/cloud.md, for OpenStack: Keystone v3, and Nova v2.1 at its lowest
// microversion.
#include <unistd.h>

#include <csignal>

#include "common/model/text.hpp"
#include "common/os/cluster_dir.hpp"
#include "common/tls/base64.hpp"
#include "server-integration/cloud/openstack/session.hpp"

namespace sublet::openstack {
namespace {

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string state_of(const Json& server) {
  const std::string status = server.at("status");
  if (server.value("OS-EXT-STS:task_state", Json()) == "deleting" && status != "ERROR")
    return "deleting";
  if (status == "ERROR")
    return "failed " + printable(server.value("fault", Json::object()).value("message", "ERROR"));
  const bool is_stopped = status == "SHUTOFF" || status.starts_with("SHELVED");
  return is_stopped ? "failed it is " + status : "alive";
}

// Nova takes the name for a regular expression.
std::string list(Session& session) {
  const std::string prefix = setting("SUBLET_PREFIX");
  std::string lines;
  for (const Json& server :
       session.get_all("/servers/detail?name=" + http::escape("^" + prefix), "servers")) {
    const std::string name = server.at("name");
    if (name.starts_with(prefix) && is_plain_name(name) && server.at("status") != "DELETED" &&
        server.at("status") != "SOFT_DELETED")
      lines +=
          fmt::format("{} {} {}\n", server.at("id").get<std::string>(), name, state_of(server));
  }
  return lines;
}

std::string flavor_id(Session& session, const std::string& wish) {
  for (const Json& flavor : session.get_all("/flavors", "flavors")) {
    if (flavor.at("id") == wish || flavor.at("name") == wish) return flavor.at("id");
  }
  fail("the cloud has no flavor {}", wish);
}

void create(Session& session, const std::string& name) {
  Json server{{"name", name},
              {"imageRef", setting("SUBLET_IMAGE")},
              {"flavorRef", flavor_id(session, setting("SUBLET_FLAVOR"))},
              {"user_data", tls::to_base64(os::read_all(STDIN_FILENO))}};
  const auto add_each = [&server](const char* variable, const char* list, const char* key) {
    const std::string items = setting(variable);
    for (const std::string_view item : split(items, ',')) {
      if (!item.empty()) server[list].push_back({{key, item}});
    }
  };
  add_each("SUBLET_NETWORKS", "networks", "uuid");
  add_each("SUBLET_SECURITY_GROUPS", "security_groups", "name");
  for (const auto& [variable, key] :
       {std::pair{"SUBLET_KEY_NAME", "key_name"}, {"SUBLET_ZONE", "availability_zone"}}) {
    if (!setting(variable).empty()) server[key] = setting(variable);
  }
  session.post("/servers", {{"server", server}});
}

bool run(const std::vector<std::string>& words) {
  const std::string verb = words.size() > 1 ? words[1] : "";
  if (words.size() != (verb == "list" ? 2 : 3) ||
      (verb != "list" && verb != "create" && verb != "delete"))
    fail("this program is run by sublet-server, for a pool in cloud.toml");
  Session session(read_credentials(words[0]), os::ClusterDir::own().server_state());
  if (verb == "create") create(session, words[2]);
  if (verb == "delete") session.remove("/servers/" + http::escape(words[2]));
  return verb != "list" || os::write_all(STDOUT_FILENO, list(session));
}

}  // namespace
}  // namespace sublet::openstack

int main(int argc, char** argv) try {
  std::signal(SIGPIPE, SIG_IGN);
  return sublet::openstack::run({argv + 1, argv + argc}) ? 0 : 1;
} catch (const nlohmann::json::exception& error) {
  std::fprintf(stderr, "the cloud's reply is not as OpenStack's API has it: %s\n", error.what());
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
