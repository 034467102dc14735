#include "server-integration/cloud/config.hpp"

#include "common/config/server_config.hpp"
#include "common/config/values.hpp"
#include "common/model/node_spec.hpp"
#include "common/model/text.hpp"
#include "common/os/secret_file.hpp"
#include "server-integration/sources/worker_spec.hpp"

namespace sublet::server {
namespace {

using config::TableReader;
using Template = pb::CloudConfig::Template;

constexpr unsigned most_workers = 10'000;
// With its number, the prefix and a nonce, an instance's name must still be a host name.
constexpr std::size_t longest_pool_name = 30;
// Nova takes 65,535 bytes of user data in base 64, which is 48 kB.
constexpr Bytes largest_setup = 40 * kibibyte;

std::string parse_pool_name(const std::string& text) {
  const std::string name = lower_case(config::parse_name(text));
  if (name.size() > longest_pool_name || name.find_first_of("._") != std::string::npos)
    fail("use up to {} letters, digits and '-'", longest_pool_name);
  return name;
}

void read_account(TableReader& table, const os::Path& folder, pb::CloudAccount& account) {
  table.text("openstack", [&](auto& text) {
    const os::Path credentials = parse_file(text, folder);
    os::read_secret_file(credentials);
    account.set_is_openstack(true);
    account.add_command("sublet-openstack");
    account.add_command(credentials);
  });
  table.text("command", [&](auto& text) {
    if (account.is_openstack()) fail("give this or openstack, not both");
    if (text.empty()) fail("it needs a program");
    for (const std::string_view word : words(text)) account.add_command(std::string(word));
    account.set_command(0, config::parse_path(account.command(0), folder));
  });
}

// Returns the keys that were there.
std::set<std::string> read_instance_keys(TableReader& table, Template& workers) {
  std::set<std::string> given;
  for (const auto& [key, variable] : {std::pair{"image", "SUBLET_IMAGE"},
                                      {"flavor", "SUBLET_FLAVOR"},
                                      {"networks", "SUBLET_NETWORKS"},
                                      {"security_groups", "SUBLET_SECURITY_GROUPS"},
                                      {"key_name", "SUBLET_KEY_NAME"},
                                      {"zone", "SUBLET_ZONE"}}) {
    std::vector<std::string> items;
    const auto take = [&items](const std::string& text) {
      if (text.empty() || printable(text) != text) fail("'{}' is not a name", printable(text));
      items.push_back(text);
    };
    std::string_view(key).ends_with('s') ? table.each_item(key, take) : table.text(key, take);
    if (items.empty()) continue;
    workers.add_environment(fmt::format("{}={}", variable, join(items, ",")));
    given.insert(key);
  }
  return given;
}

void read_slot_keys(TableReader& table, pb::WorkerSpec& spec) {
  spec = default_worker_spec();
  read_worker_keys(table, spec);
  table.text("bootable", [&](auto& text) { spec.set_bootable(config::parse_flag(text)); });
  if (spec.bootable()) spec.set_driver("lxc");
}

void read_tenant(TableReader& table, CloudPool& pool) {
  table.text("tenant", [&](auto& text) {
    pool.mutable_workers()->set_tenant(lower_case(config::parse_name(text)));
  });
  if (pool.workers().tenant().empty()) {
    for (const char* key : {"users", "groups"}) table.forbid(key, "only a tenant has members");
    return;
  }
  table.each_item("users", [&](auto& text) { pool.mutable_members()->add_users(text); });
  table.each_item("groups", [&](auto& text) { pool.mutable_members()->add_groups(text); });
  if (!pool.has_members()) table.refuse("a tenant needs users or groups");
}

CloudPool read_pool(TableReader& table, const os::Path& folder) {
  CloudPool pool;
  Template& workers = *pool.mutable_workers();
  table.text("name", [&](auto& text) { pool.set_name(parse_pool_name(text)); });
  table.text("max", [&](auto& text) {
    pool.set_most(parse_count("it", text));
    if (pool.most() > most_workers) fail("it must be at most {}", most_workers);
  });
  table.text("min", [&](auto& text) { pool.set_least(parse_count("it", text, 0)); });
  read_account(table, folder, *workers.mutable_account());
  const std::set<std::string> given = read_instance_keys(table, workers);
  table.text("setup", [&](auto& text) {
    workers.set_setup(with_unix_lines(os::read_file(parse_file(text, folder))));
    if (shell_quote(workers.setup()).size() > largest_setup ||
        workers.setup().find('\0') != std::string::npos)
      fail("it must be a shell script of at most {}", format_size(largest_setup));
  });
  read_slot_keys(table, *workers.mutable_spec());
  read_tenant(table, pool);
  table.forbid_the_rest();

  if (pool.name().empty()) table.refuse("this pool needs a name");
  if (pool.most() == 0) table.refuse("this pool needs a max");
  if (pool.least() > pool.most()) table.forbid("min", "it is above max");
  if (workers.account().command().empty()) table.refuse("this pool needs openstack or a command");
  if (workers.account().is_openstack() && (!given.contains("image") || !given.contains("flavor")))
    table.refuse("OpenStack needs an image and a flavor");
  require_size(table, workers.spec());
  workers.add_environment("SUBLET_POOL=" + pool.name());
  return pool;
}

}  // namespace

pb::CloudConfig parse_cloud(std::string_view text, const os::Path& file) {
  const toml::table document = config::parse_toml(text, file);
  TableReader top(document, file);
  pb::CloudConfig config;
  config.set_check_interval_s(60);
  top.text("check_interval", [&](auto& value) {
    config.set_check_interval_s(config::parse_timeout(value).count());
    if (Seconds(config.check_interval_s()) > std::chrono::hours(1))
      fail("it must be at most an hour");
  });
  top.each_table("pool", [&](TableReader& table) {
    CloudPool pool = read_pool(table, file.parent_path());
    if (std::ranges::count(config.pools(), pool.name(), &CloudPool::name) > 0)
      table.refuse("another pool has this name");
    *config.add_pools() = std::move(pool);
  });
  top.forbid_the_rest();
  return config;
}

std::vector<std::string> workers_of(const CloudPool& pool) {
  std::vector<std::string> names;
  for (unsigned number = 1; number <= pool.most(); ++number)
    names.push_back(fmt::format("{}-{}", pool.name(), number));
  return names;
}

pb::HostDescription describe_worker(const std::string& name, const Template& from) {
  pb::HostDescription host = describe_worker(name, from.spec(), pb::HostDescription::CLOUD);
  host.set_tenant(from.tenant());
  for (const char* folder : {from.spec().bootable() ? "/home" : "/", "/tmp"})
    host.mutable_slots(0)->add_shared_folders(folder);
  return host;
}

}  // namespace sublet::server
