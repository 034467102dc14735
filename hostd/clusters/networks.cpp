#include "hostd/clusters/networks.hpp"

#include "common/model/text.hpp"
#include "common/os/log.hpp"
#include "hostd/clusters/services.hpp"
#include "hostd/clusters/switch.hpp"

namespace sublet::hostd {
namespace {

constexpr Seconds time_between_looks{2};
constexpr unsigned looks_between_guards = 15;
constexpr const char* plan_file = "plan";
constexpr Bytes longest_log = mebibyte;

// The gateway's programs complain of packets that nodes and strangers choose.
void trim_logs(const NetworkSite& site) {
  std::error_code gone;
  for (std::filesystem::directory_iterator file(site.directory, gone), end; file != end;
       file.increment(gone)) {
    if (file->path().extension() == ".log" && file->file_size(gone) > longest_log && !gone)
      resize_file(file->path(), 0, gone);
  }
}

}  // namespace

Networks::Networks(wire::EventLoop& loop, NetworkSite host, wire::Callback on_change)
    : loop_(loop),
      host_(std::move(host)),
      on_change_(std::move(on_change)),
      advancing_(loop),
      watching_(loop) {}

NetworkSite Networks::site_of(Serial serial) const {
  NetworkSite site = host_;
  site.directory /= std::to_string(serial);
  site.cgroup = host_.cgroup.child(fmt::format("network-{}", serial));
  site.tag = fmt::format("sl{:.6}{:06x}", host_.tag, serial & 0xffffff);
  return site;
}

Networks::Network& Networks::find_or_recall(Serial serial) {
  const auto [entry, is_new] = networks_.try_emplace(serial, loop_);
  Network& network = entry->second;
  if (is_new && !network.plan.ParseFromString(
                    os::try_read_file(site_of(serial).directory / plan_file).value_or("")))
    network.plan.Clear();
  advancing_.start({}, [this] { advance(); });
  return network;
}

void Networks::join(RunId node, const pb::NetworkPlan& plan, bool is_recovered) {
  Network& network = find_or_recall(plan.serial());
  network.nodes.insert(node);
  // It stays, so those that have left have nothing to wait for.
  release_leavers(network);
  network.is_due |= !network.error.empty();
  if (!is_recovered || network.plan.serial() == 0) update(plan);
}

void Networks::leave(RunId node, Serial serial, const wire::Callback& done) {
  Network& network = find_or_recall(serial);
  network.nodes.erase(node);
  if (network.nodes.empty()) return network.awaiting_removal.push_back(done);
  loop_.post(lifetime_.guard(done));
}

void Networks::release_leavers(Network& network) {
  for (const wire::Callback& done : std::exchange(network.awaiting_removal, {}))
    loop_.post(lifetime_.guard(done));
}

void Networks::update(const pb::NetworkPlan& plan) {
  if (!networks_.contains(plan.serial())) return;
  Network& network = find_or_recall(plan.serial());
  network.is_due |=
      std::exchange(network.plan, plan).SerializeAsString() != plan.SerializeAsString();
}

void Networks::sweep() {
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(host_.directory, missing)) {
    if (const auto serial = parse_unsigned(entry.path().filename().native()))
      find_or_recall(*serial);
  }
}

std::optional<std::string> Networks::outcome(Serial serial) const {
  const auto found = networks_.find(serial);
  if (found == networks_.end()) return "the host has no node on that network";
  const Network& network = found->second;
  return network.is_due || network.work.pending() ? std::nullopt : std::optional(network.error);
}

void Networks::advance() {
  for (auto& [serial, network] : networks_) {
    if (network.work.pending()) continue;
    const auto frees_its_id = [id = network.plan.id()](const auto& other) {
      return other.second.nodes.empty() && other.second.work.pending() &&
             other.second.plan.id() == id;
    };
    if (network.nodes.empty()) {
      dismantle(serial, network);
    } else if (network.is_due && std::ranges::none_of(networks_, frees_its_id)) {
      build(serial, network);
    }
  }
  if (!networks_.empty() && !watching_.pending())
    watching_.start(time_between_looks, [this] { watch(); });
}

void Networks::build(Serial serial, Network& network) {
  network.is_due = false;
  network.work.start<std::string>(
      attempting([site = site_of(serial), plan = network.plan](const std::stop_token& stop) {
        os::make_directory(site.directory.parent_path(), 0700);
        os::make_directory(site.directory, 0700);
        os::replace_file(site.directory / plan_file, plan.SerializeAsString());
        build_network(site, plan, stop);
      }),
      [this, &network](const std::optional<std::string>& result) {
        const std::string error = result.value_or("no thread could be started");
        if (std::exchange(network.error, error) != error && !error.empty())
          log::warning("network {}: {}", network.plan.name(), error);
        advance();
        on_change_();
      });
}

// What cannot be removed now keeps its directory, and is tried again by the next daemon.
void Networks::dismantle(Serial serial, Network& network) {
  network.is_due = true;
  network.work.start<std::string>(
      attempting(std::bind_front(dismantle_network, site_of(serial))),
      [this, serial, &network](const std::optional<std::string>& error) {
        if (error != "")
          log::warning("cannot leave the network {}: {}", network.plan.name(),
                       error.value_or("no thread"));
        release_leavers(network);
        if (network.nodes.empty()) networks_.erase(serial);
        advance();
      });
}

void Networks::watch() {
  // A firewall that reloads its rules takes VXLAN's guard away.
  const bool renews_guards = ++looks_ % looks_between_guards == 0;
  for (auto& [serial, network] : networks_) {
    if (network.work.pending()) continue;
    trim_logs(site_of(serial));
    network.is_due |=
        !network.error.empty() || Service::any_has_died(site_of(serial)) ||
        (renews_guards && !network.plan.is_vlan() && !network.plan.own_address().empty());
  }
  advance();
}

}  // namespace sublet::hostd
