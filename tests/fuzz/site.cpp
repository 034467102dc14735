// What the daemons read from a site: its settings, its logs, and the answers of its programs.
#include <algorithm>
#include <array>

#include "common/config/server_config.hpp"
#include "common/model/text.hpp"
#include "hostd/config/config.hpp"
#include "pam/settings.hpp"
#include "server-integration/batch/licence_probe.hpp"
#include "server-integration/cloud/config.hpp"
#include "server-integration/cloud/instances.hpp"
#include "server-integration/federation/config.hpp"
#include "server-integration/metal/config.hpp"
#include "server-integration/site/log_line.hpp"
#include "server-integration/site/verdict.hpp"
#include "server-integration/sources/worker_spec.hpp"
#include "tests/fuzz/area.hpp"

namespace sublet::fuzz {
namespace {

void host_config(std::string_view text) {
  const auto canonical = [](std::string_view toml) {
    return to_toml(hostd::parse_config(toml, "/etc/sublet/host.toml"));
  };
  const std::string written = canonical(text);
  require_readable(written, [&] { return canonical(written) == written; });
}

void server_config(std::string_view text) {
  const os::ClusterDir dir(own_folder());
  const auto read = [&dir](std::string_view toml) {
    write_in_own_folder(dir.server_config().filename(), toml);
    return config::read_server_config(dir, {{"name", "head"}});
  };
  const config::ServerConfig config = read(text);
  const std::string written = to_toml(config);
  require_readable(written, [&] { return read(written) == config; });
}

void membership(std::string_view text) {
  const os::ClusterDir dir(own_folder());
  const auto canonical = [&dir](std::string_view toml) {
    write_in_own_folder(dir.membership().filename(), toml);
    return to_toml(config::read_membership(dir).value());
  };
  const std::string written = canonical(text);
  require_readable(written, [&] { return canonical(written) == written; });
}

void pam_argument(std::string_view text) {
  const std::string argument(text);
  pam::Settings settings;
  try {
    settings = pam::parse_settings(std::array{argument.c_str()});
  } catch (const std::runtime_error& error) {  // the module does without our libraries
    fail("{}", error.what());
  }
  require(settings.dir.starts_with('/') && settings.wait > Seconds::zero(),
          "a login can be served");
}

server::Attributes& attributes_of(server::Settings& settings, std::string_view line) {
  if (line.starts_with('q')) return settings.queue("batch");
  if (line.starts_with('h')) return settings.host("n1");
  return line.starts_with('n') ? settings.node("n1-guest") : settings.server;
}

// Lines of "KIND NAME=VALUE", also with += and -=.
void attributes(std::string_view text) {
  using Change = pb::Manage::Change;
  server::Settings settings({.name = "head"});
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view assignment = line.substr(line.find(' ') + 1);
    const std::size_t equals = assignment.find('=');
    std::string_view name = assignment.substr(0, equals);
    Change change;
    if (name.ends_with('+') || name.ends_with('-')) {
      change.set_op(name.ends_with('+') ? Change::ADD : Change::REMOVE);
      name.remove_suffix(1);
    }
    change.set_attribute(std::string(name));
    change.set_value(std::string(assignment.substr(equals + 1)));
    server::Attributes& changed = attributes_of(settings, line);
    changed.change(change);

    wire::Variables stored;
    changed.save(stored);
    require_readable(line, [&] {
      server::Attributes loaded(changed.definitions());
      loaded.load(stored);
      return std::ranges::all_of(changed.definitions(), [&](const auto& definition) {
        return loaded.text(definition.name) == changed.text(definition.name);
      });
    });
  }
}

void accounting_line(std::string_view line) {
  const auto stint = server::stint_in(line);
  if (!stint) fail("it tells of no run");
  require(!stint->nodes.empty(), "a run has a node");
  require(stint->ran >= Seconds::zero() && stint->waited >= Seconds::zero(), "no time is negative");
}

void verdict(std::string_view output) {
  pb::Candidate candidate;
  candidate.set_queue("batch");
  wire::append(*candidate.mutable_options()->mutable_resources(), "nodes", "1:ppn=2#excl");
  const server::Verdict answer = server::read_verdict(
      candidate, R"({"queue":"batch","hold":false,"resources":{"nodes":"1:ppn=2#excl"}})",
      {.exit_code = 0, .output = {.head = std::string(output), .size = output.size()}});
  const std::string told = answer.why + join(answer.changes, "") + join(answer.messages, "");
  require(printable(told) == told, "a hook cannot drive the user's terminal");
  if (answer.kind != server::Verdict::Kind::accepted) fail("{}", answer.why);
}

void licence_probe(std::string_view output) {
  for (const auto& [name, reading] : server::parse_probe_output(output))
    require(server::room_for_jobs(reading, 2, 1, 5) >= reading.free, "free licences can be used");
}

void sites(std::string_view text) {
  const pb::SitesConfig config = server::parse_sites(text, "sites.toml");
  for (const server::SiteConfig& site : config.sites()) {
    for (const auto& [theirs, ours] : site.users()) require(ours != "root", "no visitor is root");
  }
}

void pools(std::string_view text) {
  const pb::CloudConfig config = server::parse_cloud(text, own_folder() / "cloud.toml");
  for (const server::CloudPool& pool : config.pools()) {
    const std::string name = server::workers_of(pool).back();
    const std::string written = server::host_config_for(name, pool.workers().spec());
    require_readable(written,
                     [&] { return hostd::parse_config(written, "host.toml").name == name; });
  }
}

void machines(std::string_view text) {
  const pb::MetalConfig config = server::parse_metal(text, own_folder() / "metal.toml");
  for (const server::MachineConfig& machine : config.machines())
    require(std::cmp_less(machine.network(), config.networks_size()), "a machine has a network");
}

void instances(std::string_view output) {
  for (const server::Instance& instance : server::parse_instances(output, "sublet-"))
    require(instance.name.starts_with("sublet-"), "no other instance is touched");
}

constexpr auto parsers = std::to_array<Parser>({
    {"host", host_config},
    {"server", server_config},
    {"membership", membership},
    {"pam", pam_argument},
    {"attributes", attributes},
    {"accounting", accounting_line},
    {"verdict", verdict},
    {"probe", licence_probe},
    {"sites", sites},
    {"pools", pools},
    {"machines", machines},
    {"instances", instances},
});

}  // namespace

Area site_area() { return {"site", parsers}; }

}  // namespace sublet::fuzz
