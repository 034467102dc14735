#include "server-integration/gate/description.hpp"

#include "common/joining/files.hpp"

namespace sublet::server {

void describe_cluster(const os::ClusterDir& dir, const config::ServerConfig& settings,
                      const std::string& authority, const std::string& service) {
  config::Membership membership{settings.name, settings.port, service, settings.munge_socket,
                                settings.standby};
  if (const auto joined = dir.host_has_joined() ? config::read_membership(dir) : std::nullopt) {
    membership.server = joined->server;
    if (membership.server == settings.standby) membership.standby = settings.name;
    if (!joined->munge_socket.empty()) membership.munge_socket = joined->munge_socket;
  }
  for (const auto& [file, text] : {std::pair{dir.authority_certificate(), authority},
                                   {dir.membership(), config::to_toml(membership)}}) {
    if (os::try_read_file(file) != text) joining::write_durably(file, text, 0644);
  }
}

}  // namespace sublet::server
