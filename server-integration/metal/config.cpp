#include "server-integration/metal/config.hpp"

#include "common/config/server_config.hpp"
#include "common/config/values.hpp"
#include "common/model/choice.hpp"
#include "common/model/subnet.hpp"
#include "common/os/secret_file.hpp"
#include "server-integration/sources/worker_spec.hpp"

namespace sublet::server {
namespace {

using config::TableReader;
using Network = pb::MetalConfig::Network;

constexpr std::uint16_t usual_port = 15581;
constexpr std::uint16_t ipmi_port = 623;

std::string one_line(const std::string& text) {
  if (printable(text) != text) fail("it must be one line of plain text");
  return text;
}

void read_boot(TableReader& table, const os::Path& folder, pb::MetalConfig& config) {
  pb::BootRecipe& recipe = *config.mutable_recipe();
  table.text("port", [&](auto& text) { config.set_port(config::parse_port(text)); });
  table.text("kernel", [&](auto& text) { recipe.set_kernel(one_line(text)); });
  table.text("arguments", [&](auto& text) { recipe.set_arguments(one_line(text)); });
  table.each_item("modules", [&](auto& text) { recipe.add_modules(config::parse_name(text)); });
  table.each_item("files", [&](auto& text) { recipe.add_files(parse_file(text, folder)); });
  table.each_item("boot_scripts",
                  [&](auto& text) { recipe.add_scripts(parse_file(text, folder)); });
  table.forbid_the_rest();
}

pb::BootMount read_mount(TableReader& table) {
  pb::BootMount mount;
  mount.set_options("vers=4.2");
  table.text("source", [&](auto& text) {
    const std::size_t colon = one_line(text).find(":/");
    if (colon == std::string::npos) fail("write it like 10.0.0.5:/export/home");
    mount.set_server(format_ipv4(parse_ipv4(text.substr(0, colon))));
    mount.set_export_(text.substr(colon + 1));
  });
  table.text("path", [&](auto& text) {
    const os::Path path = (os::Path(one_line(text)) / "").lexically_normal().parent_path();
    if (!path.is_absolute() || path == "/") fail("it must be a folder's full path, such as /home");
    mount.set_path(path);
  });
  table.text("options", [&](auto& text) {
    mount.set_options(one_line(text).find("vers=") == std::string::npos ? "vers=4.2," + text
                                                                        : text);
  });
  table.forbid_the_rest();
  if (mount.server().empty() || mount.path().empty())
    table.refuse("a mount needs a source and a path");
  return mount;
}

Network read_network(TableReader& table, const pb::MetalConfig& config) {
  Network network;
  table.text("subnet", [&](auto& text) {
    const Subnet subnet = parse_subnet(text);
    for (const Network& other : config.networks()) {
      if (parse_subnet(other.subnet()).overlaps(subnet)) fail("it overlaps {}", other.subnet());
    }
    network.set_subnet(to_string(subnet));
  });
  table.text("gateway", [&](auto& text) {
    if (!network.subnet().empty() && !parse_subnet(network.subnet()).contains(parse_ipv4(text)))
      fail("it is not in {}", network.subnet());
    network.set_gateway(format_ipv4(parse_ipv4(text)));
  });
  table.text("relay", [&](auto& text) { network.set_relay(config::parse_name(text)); });
  table.forbid_the_rest();
  if (network.subnet().empty()) table.refuse("this network needs a subnet");
  return network;
}

// Those that [defaults] may have too.
void read_shared_keys(TableReader& table, const os::Path& folder, MachineConfig& machine) {
  read_worker_keys(table, *machine.mutable_spec());
  pb::Controller& controller = *machine.mutable_controller();
  table.text("user", [&](auto& text) { controller.set_user(one_line(text)); });
  table.text("password_file", [&](auto& text) {
    controller.set_password_file(parse_file(text, folder));
    os::read_secret_file(controller.password_file());
  });
  table.text("ipmi_port", [&](auto& text) { controller.set_port(config::parse_port(text)); });
  table.text("cipher_suite", [&](auto& text) {
    if (parse_unsigned(text).value_or(100) > 17) fail("it must be a number from 0 to 17");
    controller.set_cipher_suite(text);
  });
  table.text("ca_file", [&](auto& text) { controller.set_ca_file(parse_file(text, folder)); });
  table.text("check_certificate",
             [&](auto& text) { controller.set_skips_certificate(!config::parse_flag(text)); });
  table.text("firmware", [&](auto& text) {
    controller.set_is_uefi(choose<int>(std::to_array<std::string_view>({"bios", "uefi"}), text) ==
                           1);
  });
}

MachineConfig read_machine(TableReader& table, const os::Path& folder,
                           const pb::MetalConfig& config, MachineConfig machine) {
  pb::Controller& controller = *machine.mutable_controller();
  table.text("name", [&](auto& text) { machine.set_name(config::parse_name(text)); });
  table.text("mac", [&](auto& text) { machine.set_mac(config::parse_mac(text)); });
  table.text("ip", [&](auto& text) {
    const auto network = std::ranges::find_if(config.networks(), [&](const Network& each) {
      return parse_subnet(each.subnet()).addresses().contains(parse_ipv4(text));
    });
    if (network == config.networks().end()) fail("no [[network]] has {}", text);
    machine.set_ip(format_ipv4(parse_ipv4(text)));
    machine.set_network(static_cast<std::uint32_t>(network - config.networks().begin()));
  });
  table.text("ipmi", [&](auto& text) { controller.set_ipmi(config::parse_server_name(text)); });
  table.text("redfish", [&](auto& text) {
    if (!controller.ipmi().empty()) fail("give this or ipmi, not both");
    controller.set_redfish(one_line(text).find("://") == std::string::npos ? "https://" + text
                                                                           : text);
  });
  read_shared_keys(table, folder, machine);
  table.forbid_the_rest();
  if (machine.name().empty() || machine.mac().empty() || machine.ip().empty())
    table.refuse("a machine needs a name, a mac and an ip");
  if (controller.ipmi().empty() && controller.redfish().empty())
    table.refuse("a machine needs its controller's address, as ipmi or redfish");
  if (controller.user().empty() || controller.password_file().empty())
    table.refuse("its controller needs a user and a password_file");
  require_size(table, machine.spec());
  return machine;
}

}  // namespace

pb::MetalConfig parse_metal(std::string_view text, const os::Path& file) {
  const toml::table document = config::parse_toml(text, file);
  const os::Path folder = file.parent_path();
  TableReader top(document, file);
  pb::MetalConfig config;
  config.set_port(usual_port);
  MachineConfig defaults;
  *defaults.mutable_spec() = default_worker_spec();
  defaults.mutable_controller()->set_port(ipmi_port);
  top.each_table("boot", [&](TableReader& table) { read_boot(table, folder, config); });
  top.each_table("mount",
                 [&](auto& table) { *config.mutable_recipe()->add_mounts() = read_mount(table); });
  top.each_table("network", [&](TableReader& table) {
    Network network = read_network(table, config);
    *config.add_networks() = std::move(network);
  });
  top.each_table("defaults", [&](TableReader& table) {
    read_shared_keys(table, folder, defaults);
    table.forbid_the_rest();
  });
  std::set<std::string> taken;
  top.each_table("machine", [&](TableReader& table) {
    MachineConfig machine = read_machine(table, folder, config, defaults);
    for (const std::string& mark : {machine.name(), machine.mac(), machine.ip()}) {
      if (!taken.insert(mark).second) table.refuse(fmt::format("another machine has {}", mark));
    }
    *config.add_machines() = std::move(machine);
  });
  top.forbid_the_rest();
  return config;
}

// To the scheduler it has a bootable slot. Its daemon knows only the system that it runs in.
pb::HostDescription describe_machine(const pb::MetalConfig& config, const MachineConfig& machine) {
  pb::HostDescription host =
      describe_worker(machine.name(), machine.spec(), pb::HostDescription::METAL);
  pb::SlotDescription& slot = *host.mutable_slots(0);
  slot.set_bootable(true);
  for (const pb::BootMount& mount : config.recipe().mounts()) slot.add_shared_folders(mount.path());
  return host;
}

}  // namespace sublet::server
