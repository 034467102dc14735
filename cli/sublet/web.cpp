// `sublet up --web` and `--no-web`.
#include "cli/sublet/commands.hpp"
#include "cli/sublet/output.hpp"
#include "common/joining/files.hpp"
#include "common/os/tcp.hpp"
#include "common/wire/client.hpp"

namespace sublet::cli {
namespace {

os::Path put_aside(const os::ClusterDir& dir) { return dir.web_config() += ".off"; }

// Several clusters can run side by side.
std::uint16_t free_port() {
  try {
    return os::local_port(os::listen_on_port("127.0.0.1", os::usual_web_port).get());
  } catch (const Error&) {
    return os::local_port(os::listen_on_port("127.0.0.1", 0).get());
  }
}

std::string first_config() {
  return fmt::format(R"(# The web page and the REST API. `sublet up` applies what you change here.
listen = "127.0.0.1"
port = {}

# Any other address needs TLS. "::" is all of them.
# certificate = "/etc/ssl/certs/sublet.pem"
# key = "/etc/ssl/private/sublet.key"
# name = "head.example.org"

# With a key for HTTP/head.example.org, Kerberos does instead of a token.
# keytab = "/etc/sublet.keytab"
)",
                     free_port());
}

}  // namespace

void check_web_may_switch(const os::ClusterDir& dir) {
  if (dir.has_joined()) fail("the web page is the server's; run this on its machine");
}

void apply_web(const os::ClusterDir& dir, std::optional<bool> turn_on) {
  const bool was_on = exists(dir.web_config());
  if (dir.has_joined() || (!was_on && !turn_on)) return;
  if (turn_on == false && was_on) std::filesystem::rename(dir.web_config(), put_aside(dir));
  if (turn_on == true && !was_on) {
    exists(put_aside(dir)) ? std::filesystem::rename(put_aside(dir), dir.web_config())
                           : os::replace_file(dir.web_config(), first_config(), 0644);
  }
  if (exists(joining::waiting_file(dir)))
    return print("What web.toml says applies when this server becomes active.\n");

  pb::Request request;
  request.mutable_reload_web();
  std::string address;
  try {
    address = wire::Client(dir).call(request).text();
  } catch (const Error& error) {
    fail("the cluster is up, but its web page cannot be served so: {}", error.what());
  }
  if (address.empty()) return print("The web page is off.\n");
  print(fmt::format("The web page is at {}\n", address));
  if (turn_on) print(fmt::format("This signs you in for a day: {}\n", make_link_for_a_day(dir)));
}

}  // namespace sublet::cli
