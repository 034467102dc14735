#include "common/config/web_config.hpp"

#include "common/config/server_config.hpp"
#include "common/config/table_reader.hpp"
#include "common/os/interfaces.hpp"
#include "common/os/machine.hpp"
#include "common/os/tcp.hpp"

namespace sublet::config {

std::string WebConfig::address() const {
  return fmt::format("http{}://{}/", certificate.empty() ? "" : "s",
                     os::format_endpoint(name, port));
}

std::optional<WebConfig> read_web_config(const os::ClusterDir& dir) {
  if (!exists(dir.web_config())) return std::nullopt;
  const toml::table document = parse_toml(os::read_file(dir.web_config()), dir.web_config());
  TableReader table(document, dir.web_config());
  WebConfig config{.port = os::usual_web_port};
  table.text("listen", [&](auto& text) { config.listen = parse_listening_address(text); });
  table.text("port", [&](auto& text) { config.port = parse_port(text); });
  table.text("name", [&](auto& text) { config.name = parse_server_name(text); });
  table.text("certificate", [&](auto& text) { config.certificate = parse_path(text, dir.path()); });
  table.text("key", [&](auto& text) { config.key = parse_path(text, dir.path()); });
  table.text("keytab", [&](auto& text) { config.keytab = parse_path(text, dir.path()); });
  table.forbid_the_rest();

  if (config.certificate.empty()) table.forbid("key", "it needs a certificate");
  if (config.certificate.empty() && !os::is_loopback(config.listen)) {
    table.forbid("listen",
                 "tokens must not cross a network in the clear; name a certificate and its key, or "
                 "listen on 127.0.0.1");
  }
  if (config.key.empty()) config.key = config.certificate;
  if (config.name.empty() && !config.listen.empty() && config.listen != "0.0.0.0")
    config.name = config.listen;
  if (config.name.empty())
    config.name = exists(dir.server_config()) ? read_server_config(dir).name : os::host_name();
  return config;
}

}  // namespace sublet::config
