#include "server-integration/sources/services.hpp"

#include "common/os/log.hpp"

namespace sublet::server {

void SourceServices::cut_off(const std::string& host, const std::string& why) const {
  const bool was_connected = links.is_connected(host);
  links.expel(host, why);
  if (was_connected && batch.hosts().at(host).connected) batch.host_disconnected(host, why);
  try {
    if (gate) gate->revoke(host);
  } catch (const Error& error) {  // the next invitation writes it, or fails
    log::warning("{}", error.what());
  }
  on_roster_change();
}

std::string SourceServices::invite_anew(const std::string& host, Seconds lifetime) const {
  if (!gate) fail("this cluster is on no network; run `sublet server init` first");
  cut_off(host, "it is started anew");
  return gate->invite(host, lifetime);
}

std::string SourceServices::read_config(const os::Path& file) const {
  if (!gate)
    fail(Fault::bad_state, "this cluster is on no network; run `sublet server init` first");
  if (!exists(file))
    fail("{} is missing; write it, or leave it empty to turn this off", file.string());
  return os::read_file(file);
}

pb::SourceList::Machine machine_entry(const HostState& host) {
  pb::SourceList::Machine entry;
  entry.set_name(host.name());
  entry.set_power(std::string(power_name(host.power.state)));
  entry.set_image(host.assignment().image().name());
  entry.set_jobs(static_cast<std::uint32_t>(host.parts.size()));
  entry.set_note(host.slots[0].note());
  return entry;
}

}  // namespace sublet::server
