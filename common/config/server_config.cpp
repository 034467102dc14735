#include "common/config/server_config.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <sstream>

#include "common/config/table_reader.hpp"
#include "common/config/values.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "common/os/tcp.hpp"

namespace sublet::config {
namespace {

constexpr auto keys =
    std::to_array<std::string_view>({"name", "listen", "port", "certificate_lifetime", "keytab",
                                     "munge", "munge_socket", "database", "standby"});

bool is_wildcard(const std::string& address) { return address == "::" || address == "0.0.0.0"; }

Seconds parse_lifetime(const std::string& text) {
  const Seconds lifetime = parse_duration(text);
  if (lifetime < Seconds(3) || lifetime > std::chrono::days(3650))
    fail("it must be from 3s to 3650d");
  return lifetime;
}

// Its errors never quote the text, which may hold a password.
std::string parse_database(const std::string& text) {
  if ((!text.starts_with("postgresql://") && !text.starts_with("postgres://")) ||
      printable(text) != text)
    fail("it must look like postgresql://USER@HOST/DATABASE");
  const std::string_view rest = std::string_view(text).substr(text.find("//") + 2);
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?"));
  const auto at = authority.find('@');
  if ((at != std::string_view::npos && authority.find(':') < at) ||
      rest.find("password=") != std::string_view::npos)
    fail(
        "anyone may read this setting, so put the password into ~/.pgpass, or a file named by "
        "?passfile=");
  return text;
}

void set(ServerConfig& config, std::string_view key, const std::string& text,
         const os::Path& base) {
  if (key == "name") {
    config.name = parse_server_name(text);
    if (is_wildcard(config.name)) fail("no machine can connect to {}", config.name);
  } else if (key == "listen") {
    config.listen = parse_listening_address(text);
  } else if (key == "port") {
    config.port = parse_port(text);
  } else if (key == "certificate_lifetime") {
    config.certificate_lifetime = parse_lifetime(text);
  } else if (key == "keytab") {
    config.keytab = parse_path(text, base);
  } else if (key == "munge") {
    config.munge = parse_flag(text);
  } else if (key == "munge_socket") {
    config.munge_socket = parse_path(text, base);
  } else if (key == "database") {
    config.database = parse_database(text);
  } else if (key == "standby") {
    config.standby = text == "none" ? "" : parse_server_name(text);
  }
}

void read_file(ServerConfig& config, const os::ClusterDir& dir) {
  const toml::table document = parse_toml(os::read_file(dir.server_config()), dir.server_config());
  TableReader table(document, dir.server_config());
  for (const std::string_view key : keys)
    table.text(key, [&](auto& text) { set(config, key, text, dir.path()); });
  table.forbid_the_rest();
  if (!config.munge) table.forbid("munge_socket", "it needs munge = true");
}

// With its domain, if it has one.
std::string own_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  if (!is_plain_name(name.data())) fail("this machine has no usable name; give one with --name");
  return name.data();
}

}  // namespace

os::Path parse_path(const std::string& text, const os::Path& base) {
  if (text.empty() || printable(text) != text) fail("'{}' is not a path", printable(text));
  return (base / text).lexically_normal();
}

std::string parse_listening_address(const std::string& text) {
  const std::string address = parse_server_name(text);
  if (!os::is_numeric_address(address))
    fail("'{}' is not a numeric address; :: is all of them", address);
  return address == "::" ? "" : address;
}

ServerConfig read_server_config(const os::ClusterDir& dir,
                                const std::map<std::string, std::string>& flags) {
  ServerConfig config;
  if (exists(dir.server_config())) read_file(config, dir);
  for (const auto& [flag, value] : flags) {
    std::string key = flag;
    std::ranges::replace(key, '-', '_');
    try {
      set(config, key, value, std::filesystem::current_path());
    } catch (const Error& error) {
      fail("--{}: {}", flag, error.what());
    }
  }
  if (!config.munge_socket.empty()) config.munge = true;
  if (config.name.empty())
    config.name = config.listen.empty() || is_wildcard(config.listen) ? own_name() : config.listen;
  if (!config.standby.empty() && config.database.empty())
    fail("a standby server shares a store with this one; name that with --database");
  if (config.standby == config.name)
    fail("the standby must be another machine than {}", config.name);
  return config;
}

std::string to_toml(const ServerConfig& config) {
  const auto days = std::chrono::floor<std::chrono::days>(config.certificate_lifetime);
  toml::table table{{"name", config.name},
                    {"listen", config.listen.empty() ? "::" : config.listen},
                    {"port", config.port},
                    {"certificate_lifetime", days == config.certificate_lifetime
                                                 ? fmt::format("{}d", days.count())
                                                 : format_duration(config.certificate_lifetime)},
                    {"munge", config.munge}};
  if (!config.keytab.empty()) table.insert("keytab", config.keytab.string());
  if (!config.munge_socket.empty()) table.insert("munge_socket", config.munge_socket.string());
  if (!config.database.empty()) table.insert("database", config.database);
  if (!config.standby.empty()) table.insert("standby", config.standby);
  std::ostringstream text;
  text << table << '\n';
  return text.str();
}

HostSummary summarise_host(std::string_view text, const os::Path& file) {
  const toml::table document = parse_toml(text, file);
  HostSummary host{os::host_name()};
  TableReader(document, file).each_table("host", [&](TableReader& table) {
    table.text("name", [&](auto& value) { host.name = value; });
    table.text("role", [&](auto& value) { host.is_login_node = lower_case(value) == "login"; });
  });
  return host;
}

}  // namespace sublet::config
