#include <unistd.h>

#include <algorithm>
#include <array>

#include "cli/joining/commands.hpp"
#include "cli/sublet/output.hpp"
#include "common/config/server_config.hpp"
#include "common/joining/files.hpp"
#include "common/joining/gate_call.hpp"
#include "common/joining/token.hpp"
#include "common/model/hex.hpp"
#include "common/model/text.hpp"
#include "common/os/pid_file.hpp"
#include "common/os/resolve.hpp"
#include "common/os/tcp.hpp"
#include "common/tls/certificate.hpp"

namespace sublet::cli {
namespace {

constexpr Seconds patience{10};

std::optional<std::string> take(Flags& flags, const std::string& name) {
  auto entry = flags.extract(name);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

// A terminal gives a line; anything else is read to its end, in case the token was wrapped.
joining::Token read_token() {
  std::array<char, 4096> buffer{};
  std::size_t size = 0;
  for (ssize_t count = 0;
       (count = ::read(STDIN_FILENO, buffer.data() + size, buffer.size() - size)) > 0;) {
    size += count;
    if (::isatty(STDIN_FILENO) != 0) break;
  }
  return joining::parse_token({buffer.data(), size});
}

// A port follows a name, an IPv4 address, or an IPv6 address in brackets.
void redirect(joining::Token& token, const std::string& endpoint) try {
  const bool has_port =
      endpoint.starts_with('[') ? !endpoint.ends_with(']') : std::ranges::count(endpoint, ':') == 1;
  const auto colon = has_port ? endpoint.rfind(':') : std::string::npos;
  token.server = config::parse_server_name(endpoint.substr(0, colon));
  if (has_port) token.port = config::parse_port(endpoint.substr(colon + 1));
} catch (const Error& error) {
  fail("--server: {}", error.what());
}

std::string host_config(const os::ClusterDir& dir, const Flags& flags, bool login) {
  for (const auto& [flag, value] : flags) {
    if (login && flag != "config") fail("--{} is for slots, and a login node has none", flag);
  }
  std::string text = checked_config(dir, flags);
  const config::HostSummary host = config::summarise_host(text, dir.host_config());
  if (!login || host.is_login_node) return text;
  if (flags.contains("config"))
    fail("--login: {} needs role = \"login\" under [host]", flags.at("config"));
  return checked_config(dir, {{"config", "/dev/stdin"}},
                        fmt::format("[host]\nname = \"{}\"\nrole = \"login\"\n", host.name));
}

// A directory serves one cluster, and nothing that runs may be carried into another.
void check_directory(const os::ClusterDir& dir, const joining::Token& token) {
  const bool serves = exists(dir.server_config());
  const auto authority =
      os::try_read_file(serves ? joining::authority_file(dir) : dir.authority_certificate());
  if (authority && tls::inspect(*authority).fingerprint == token.fingerprint) return;
  if (serves)
    fail("{} holds the server of another cluster; choose another --dir", dir.path().string());
  if (host_is_up(dir) || os::pid_file_holder(dir.server_pid())) {
    fail("another cluster is up in {}; run `sublet down` first, or choose another --dir",
         dir.path().string());
  }
}

// Each token gets a new key, so that a key that was revoked stays so. It is on disk before the
// token is spent on it, so that the join can be repeated.
tls::Identity key_for(const os::ClusterDir& dir, const joining::Token& token) {
  const os::Path file = dir.host_state() / "joining.pem";
  const std::string name = to_hex(tls::sha256(token.secret));
  if (exists(file)) {
    tls::Identity earlier = joining::read_identity(file, "delete it");
    if (tls::inspect(earlier.certificate).name == name) return earlier;
  }
  tls::Identity made = tls::make_identity(name, tls::Purpose::host, Seconds::zero());
  os::make_directory(dir.host_state(), 0711);
  joining::write_identity(file, made);
  return made;
}

struct Admission {
  std::string authority;
  pb::Ruling ruling;
};

Admission ask_server(const joining::Token& token, const std::string& host,
                     const tls::Identity& identity) {
  const std::string server = os::format_endpoint(token.server, token.port);
  std::vector<std::string> addresses;
  try {
    addresses = os::resolve(token.server);
  } catch (const Error& error) {
    fail("{}; give the server's address with --server", error.what());
  }
  pb::Petition petition;
  petition.set_secret(token.secret);
  petition.set_host(host);

  wire::EventLoop loop;
  Admission admission;
  std::string error;
  const joining::GateCall call(
      loop, addresses, token.port,
      tls::Context::pinned_client(token.fingerprint, tls::join_protocol, identity), petition,
      patience, [&](const tls::Link& link, const pb::Ruling& ruling) {
        admission = {link.authority, ruling};
        error = link.error;
        loop.stop();
      });
  loop.run();
  if (!error.empty()) {
    fail(
        "cannot connect to the server {}: {}; check the token, and that the server is up and its "
        "port open, and repeat this command",
        server, error);
  }
  if (!admission.ruling.refusal().empty())
    fail("the server {} refuses: {}", server, printable(admission.ruling.refusal()));
  return admission;
}

}  // namespace

void join_cluster(const os::ClusterDir& dir, Flags flags) {
  joining::Token token = read_token();
  if (const auto server = take(flags, "server")) redirect(token, *server);
  const auto munge_socket = take(flags, "munge-socket");
  if (munge_socket == "") fail("--munge-socket: it needs a path");
  const bool login = take(flags, "login").has_value();
  const std::string config = host_config(dir, flags, login);
  const std::string host = config::summarise_host(config, dir.host_config()).name;

  const os::Fd lock = make_and_lock_cluster(dir);
  check_directory(dir, token);
  check_config_may_apply(dir, config);
  config::Membership membership = config::read_membership(dir).value_or(config::Membership());
  const tls::Identity key = key_for(dir, token);
  const Admission admission = ask_server(token, host, key);

  membership.server = token.server;
  membership.port = token.port;
  membership.service = admission.ruling.service();
  membership.standby = admission.ruling.standby();
  if (munge_socket) membership.munge_socket = std::filesystem::absolute(*munge_socket);
  stop_daemon(dir.hostd_pid());  // which would go on with its old key
  joining::write_identity(dir.host_identity(), {key.key, admission.ruling.certificate()});
  joining::write_durably(dir.authority_certificate(), admission.authority, 0644);
  joining::write_durably(dir.membership(), config::to_toml(membership), 0644);
  if (!host_is_up(dir)) joining::write_durably(dir.host_config(), config, 0644);
  print(fmt::format("{} has joined the cluster of {}.\n", host, token.server));
  bring_up(dir, config);
}

}  // namespace sublet::cli
