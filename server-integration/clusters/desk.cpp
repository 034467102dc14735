#include "server-integration/clusters/desk.hpp"

#include "common/model/text.hpp"
#include "common/os/log.hpp"
#include "common/wire/convert.hpp"
#include "server-integration/clusters/commands.hpp"
#include "server-integration/clusters/erase_if.hpp"
#include "server-integration/clusters/founding.hpp"
#include "server-integration/clusters/nodes.hpp"
#include "server-integration/clusters/plans.hpp"
#include "server-integration/clusters/view.hpp"
#include "server-integration/clusters/vpn.hpp"

namespace sublet::server {
namespace {

using namespace std::chrono_literals;
using Command = pb::ClusterCommand;

constexpr auto longest_watch = 5s;
// A large cluster's nodes report in bursts.
constexpr auto time_between_reviews = 5ms;
constexpr std::ptrdiff_t most_watchers_of_a_user = 64;
constexpr Bytes most_console_input = 64 * kibibyte;
// Parts of it are passed on to hosts as they are.
constexpr Bytes largest_command = 4 * mebibyte;

pb::Reply with_list(pb::ClusterList list) {
  pb::Reply reply;
  *reply.mutable_clusters() = std::move(list);
  return reply;
}

}  // namespace

void ClusterDesk::on_request(const Caller& caller, const Command& command, const Respond& respond) {
  if (command.ByteSizeLong() > largest_command)
    fail(Fault::bad_request, "that is too much at once");
  switch (command.verb()) {
    case Command::LIST:
      return respond(with_list(list_clusters(batch_, command.name(), caller)));
    case Command::LIST_NETWORKS:
      return respond(with_list(list_networks(batch_, caller)));
    case Command::LIST_VOLUMES:
      return respond(with_list(list_volumes(batch_, caller)));
    case Command::AWAIT:
      if (std::ranges::count(watchers_, caller.uid, [](auto& other) { return other.caller.uid; }) >=
          most_watchers_of_a_user)
        fail(Fault::bad_state, "too many of your commands wait for clusters");
      watchers_.emplace_back(loop_, caller, command, respond).patience.start(longest_watch, [this] {
        review();
      });
      return review();
    case Command::DELETE:
      if (const Job* founder =
              batch_.founder_of(batch_.virtual_clusters().find_cluster(command.name())))
        batch_.remove(batch_.settings().job_id(founder->number()), caller);
      return respond({});
    default:
      break;
  }
  check_submitter(batch_.settings(), caller);
  switch (command.verb()) {
    case Command::RESIZE:
      return resize(caller, command, respond);
    case Command::ADD_MEMBERS:
      return respond(change_members(batch_, command, caller));
    case Command::REMOVE_MEMBERS: {
      pb::Reply reply = change_members(batch_, command, caller);
      return confirm(batch_.virtual_clusters().find_cluster(command.name()).record.network(),
                     std::move(reply), respond);
    }
    case Command::GRANT_VPN:
      return grant(caller, command, respond);
    case Command::REVOKE_VPN: {
      const VirtualCluster& cluster = batch_.virtual_clusters().find_cluster(command.name());
      revoke_vpn(batch_, cluster, command.vpn(), caller);
      return confirm(cluster.record.network(), {}, respond);
    }
    case Command::CONSOLE:
      return use_console(caller, command, respond);
    case Command::CREATE_NETWORK:
    case Command::ADMIT_TO_NETWORK:
    case Command::BAR_FROM_NETWORK:
    case Command::DELETE_NETWORK:
      change_network(batch_, command, caller);
      return respond({});
    case Command::DELETE_VOLUME:
      return delete_volume(caller, lower_case(command.name()), respond);
    default:
      fail(Fault::bad_request, "this server is too old for that request");
  }
}

void ClusterDesk::review() {
  if (!watchers_.empty() && !reviewing_.pending())
    reviewing_.start(time_between_reviews, [this] { answer_watchers(); });
}

void ClusterDesk::answer_watchers() {
  std::list<Watcher> due;
  for (auto next = watchers_.begin(); next != watchers_.end();) {
    const auto watcher = next++;
    const VirtualCluster* cluster =
        batch_.virtual_clusters().cluster_named(watcher->command.name());
    if (cluster == nullptr || !watcher->patience.pending() ||
        progress_of(batch_, *cluster) != watcher->command.progress())
      due.splice(due.end(), watchers_, watcher);
  }
  if (due.empty()) return;
  events_.on_event(
      [&] {
        for (const Watcher& watcher : due)
          watcher.respond(with_list(list_clusters(batch_, watcher.command.name(), watcher.caller)));
      },
      {});
}

void ClusterDesk::resize(const Caller& caller, const Command& command, const Respond& respond) {
  const unsigned missing = server::resize(batch_, command, caller);
  if (missing == 0) return respond({});
  pb::Request request;
  *request.mutable_submit() =
      growth_request(batch_, batch_.virtual_clusters().find_cluster(command.name()), missing);
  events_.submit(caller, request, respond);
}

void ClusterDesk::await_gateway(NetworkSerial serial, const Respond& respond) {
  events_.on_event([] {},
                   [this, serial, respond] {
                     const auto& networks = batch_.virtual_clusters().networks();
                     if (!networks.contains(serial) || outside_address(batch_, serial).empty())
                       return respond({});
                     pb::ToHost::Call call;
                     call.set_await_network(serial);
                     hosts_.call(networks.at(serial).gateway_host(), call, respond);
                   });
}

void ClusterDesk::confirm(NetworkSerial serial, pb::Reply reply, const Respond& respond) {
  await_gateway(serial, [reply = std::move(reply), respond](const pb::Reply& answer) mutable {
    if (answer.fault() != 0)
      reply.add_warnings("the keys may work until the network's gateway has caught up: " +
                         answer.error());
    respond(reply);
  });
}

void ClusterDesk::grant(const Caller& caller, const Command& command, const Respond& respond) {
  const VirtualCluster& cluster = batch_.virtual_clusters().find_cluster(command.name());
  const Grant granted = grant_vpn(batch_, cluster, command.vpn(), caller);
  log::info("{} has made a key to the cluster {} for {}", caller.describe(), cluster.record.name(),
            granted.key.member());
  await_gateway(cluster.record.network(),
                [this, granted, respond, founder = cluster.record.job()](pb::Reply reply) {
                  ClusterRegistry& registry = batch_.virtual_clusters();
                  if (reply.fault() == 0) {
                    reply.set_text(granted.configuration);
                  } else if (registry.clusters().contains(founder)) {
                    pb::ClusterRecord record = registry.clusters().at(founder).record;
                    erase_if(*record.mutable_vpn_keys(), [&](auto& key) {
                      return key.peer().key() == granted.key.peer().key();
                    });
                    registry.put(std::move(record));
                  }
                  respond(reply);
                });
}

void ClusterDesk::use_console(const Caller& caller, const Command& command,
                              const Respond& respond) {
  const VirtualCluster& cluster = own_cluster(batch_, command.name(), caller, "open its consoles");
  if (command.console().input().size() > most_console_input)
    fail(Fault::bad_request, "that is too much at once");
  const std::string named = lower_case(command.console().node());
  for (const NodePlace& place : places_of(cluster, batch_.jobs())) {
    const std::string& name = place.node.name();
    if (named.empty() ? !place.node.is_disk() : named != name && named != split(name, '-').back())
      continue;
    if (place.holder == nullptr) fail(Fault::bad_state, "the node {} is not up", name);
    pb::ToHost::Call call;
    *call.mutable_console() = command.console();
    *call.mutable_console()->mutable_run() = wire::to_message(place.holder->run(place.index));
    return hosts_.call(place.part().host(), std::move(call), respond);
  }
  if (named.empty())
    fail(Fault::bad_value,
         "only a node that boots a whole disk has a console, and the cluster has none");
  fail(Fault::unknown_node, "the cluster {} has no node '{}'", cluster.record.name(),
       printable(named));
}

void ClusterDesk::delete_volume(const Caller& caller, const std::string& name,
                                const Respond& respond) {
  const auto host = doom_volume(batch_, name, caller);
  pb::ToHost::Call call;
  call.set_delete_volume(batch_.virtual_clusters().volumes().at(name).folder());
  const Respond forget = [this, name, folder = call.delete_volume(),
                          respond](const pb::Reply& reply) {
    ClusterRegistry& registry = batch_.virtual_clusters();
    if (reply.fault() == 0 && registry.volumes().contains(name) &&
        registry.volumes().at(name).folder() == folder)
      registry.erase_volume(name);
    respond(reply);
  };
  if (host)
    return events_.on_event([] {},
                            [this, host, call, forget] { hosts_.call(*host, call, forget); });
  pb::Reply reply;
  reply.add_warnings(
      fmt::format("no host has the volume any more; its folder was {}", call.delete_volume()));
  forget(reply);
}

}  // namespace sublet::server
