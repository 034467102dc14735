#include "cli/joining/commands.hpp"
#include "cli/sublet/output.hpp"
#include "common/config/server_config.hpp"
#include "common/joining/files.hpp"
#include "common/os/pid_file.hpp"
#include "common/os/tcp.hpp"
#include "common/tls/certificate.hpp"
#include "common/wire/client.hpp"

namespace sublet::cli {
namespace {

constexpr Seconds authority_lifetime = std::chrono::years(30);

void make_authority(const os::ClusterDir& dir) {
  const os::Path file = joining::authority_file(dir);
  if (exists(file)) return;
  if (exists(joining::roster_file(dir))) {
    fail("{} is missing; restore it, or delete {} and join every host again", file.string(),
         joining::roster_file(dir).string());
  }
  os::make_directory(dir.server_state(), 0700);
  joining::write_identity(
      file, tls::make_identity("Sublet authority", tls::Purpose::authority, authority_lifetime));
}

// A server that runs with older settings makes way, which harms no job.
void start_with_present_settings(const os::ClusterDir& dir) {
  if (os::pid_file_holder(dir.server_pid()) &&
      last_write_time(dir.server_config()) >= last_write_time(dir.server_pid()))
    stop_server(dir);
  start_server(dir);
}

// Settings with which the server does not start are taken back.
void start_with(const os::ClusterDir& dir, const config::ServerConfig& config) {
  const auto previous = os::try_read_file(dir.server_config());
  if (previous && config::read_server_config(dir) == config)
    return start_with_present_settings(dir);
  const bool was_in_postgres = exists(joining::postgres_marker(dir));
  const bool was_running = os::pid_file_holder(dir.server_pid()).has_value();
  stop_server(dir);
  try {
    joining::write_durably(dir.server_config(), config::to_toml(config), 0644);
    start_server(dir);
  } catch (const Error&) {
    stop_server(dir);
    // The site has moved by then, and the old settings would not find it.
    if (!was_in_postgres && exists(joining::postgres_marker(dir))) throw;
    if (previous) {
      joining::write_durably(dir.server_config(), *previous, 0644);
    } else {
      std::filesystem::remove(dir.membership());
      std::filesystem::remove(dir.server_config());
    }
    if (was_running) start_server(dir);
    throw;
  }
}

}  // namespace

void init_server(const os::ClusterDir& dir, const Flags& flags) {
  config::read_server_config(dir, flags);  // a bad flag leaves no directory behind
  const os::Fd lock = make_and_lock_cluster(dir);
  if (!has_server(dir)) {
    fail("{} belongs to a host of the cluster of {}; choose another --dir", dir.path().string(),
         config::read_membership(dir).value().server);
  }
  const config::ServerConfig config = config::read_server_config(dir, flags);
  make_authority(dir);
  start_with(dir, config);
  if (report_waiting_server(dir)) return;
  pb::Request request;
  request.mutable_invitation();
  const std::string token = wire::Client(dir).call(request).text();
  print(fmt::format("The server is up in {}. Other machines reach it at {}.\n", dir.path().string(),
                    os::format_endpoint(config.name, config.port)));
  hint_at_directory(dir);
  print(
      fmt::format("To add a machine, run this on it within a day:\n\n  sublet host join {}\n\n"
                  "A token works once. `sublet server token` prints another.\n",
                  token));
}

}  // namespace sublet::cli
