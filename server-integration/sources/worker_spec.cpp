#include "server-integration/sources/worker_spec.hpp"

#include <sstream>

#include "common/config/server_config.hpp"
#include "common/config/values.hpp"
#include "common/model/job.hpp"
#include "common/model/slot.hpp"
#include "common/model/text.hpp"
#include "common/wire/versions.hpp"

namespace sublet::server {
namespace {

constexpr Seconds longest_wait = std::chrono::days(30);

std::uint64_t parse_wait(const std::string& text) {
  const Seconds wait = config::parse_timeout(text);
  if (wait > longest_wait) fail("it must be at most 30 days");
  return wait.count();
}

}  // namespace

os::Path parse_file(const std::string& text, const os::Path& folder) {
  os::Path path = config::parse_path(text, folder);
  if (std::error_code ignored; !is_regular_file(path, ignored))
    fail("{} is not a file", path.string());
  return path;
}

pb::WorkerSpec default_worker_spec() {
  pb::WorkerSpec spec;
  spec.set_driver("native");
  spec.set_idle_time_s(600);
  spec.set_boot_timeout_s(900);
  return spec;
}

void read_worker_keys(config::TableReader& table, pb::WorkerSpec& spec) {
  table.text("cpus", [&](auto& text) { spec.set_cpus(config::parse_cpus(text)); });
  table.text("memory", [&](auto& text) { spec.set_memory(config::parse_memory(text)); });
  table.each_item("properties", [&](auto& text) { spec.add_properties(config::parse_name(text)); });
  table.text("queue", [&](auto& text) {
    check_queue_name(text);
    spec.set_queue(text);
  });
  table.text("idle_time", [&](auto& text) {
    spec.set_idle_time_s(lower_case(text) == "never" ? 0 : parse_wait(text));
  });
  table.text("boot_timeout", [&](auto& text) { spec.set_boot_timeout_s(parse_wait(text)); });
}

void require_size(const config::TableReader& table, const pb::WorkerSpec& spec) {
  if (spec.cpus() == 0 || spec.memory() == 0)
    table.refuse("give cpus and memory: jobs are placed on a machine while it is off");
}

pb::HostDescription describe_worker(const std::string& name, const pb::WorkerSpec& spec,
                                    pb::HostDescription::Source source) {
  pb::HostDescription host;
  host.set_name(name);
  host.set_source(source);
  host.set_cpus(spec.cpus());
  host.set_memory(spec.memory());
  host.set_sharing(std::string(name_of(Sharing::whole)));
  host.set_link_address("none yet");
  host.set_latest_protocol(wire::latest_protocol);
  pb::SlotDescription& slot = *host.add_slots();
  slot.set_name(name);
  slot.set_address(name);
  slot.set_driver(spec.driver());
  slot.set_priority(std::string(name_of(Priority::normal)));
  slot.set_queue(spec.queue());
  slot.set_bootable(spec.bootable());
  *slot.mutable_properties() = spec.properties();
  return host;
}

std::string host_config_for(const std::string& name, const pb::WorkerSpec& spec) {
  toml::array properties;
  for (const std::string& property : spec.properties()) properties.push_back(property);
  const toml::table slot{{"name", name},
                         {"driver", spec.driver()},
                         {"bootable", spec.bootable()},
                         {"properties", properties}};
  const toml::table host{
      {"name", name}, {"cpus", spec.cpus()}, {"memory", format_size(spec.memory())}};
  std::ostringstream text;
  text << toml::table{{"host", host}, {"slot", slot}} << '\n';
  return text.str();
}

Milliseconds next_estimate(Milliseconds known, Milliseconds measured) {
  return known == Milliseconds() ? measured : (3 * known + measured) / 4;
}

}  // namespace sublet::server
