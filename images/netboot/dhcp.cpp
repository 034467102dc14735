#include "images/netboot/dhcp.hpp"

#include "common/model/subnet.hpp"
#include "common/os/interfaces.hpp"
#include "common/os/machine.hpp"
#include "common/os/process.hpp"
#include "images/netboot/keeper.hpp"

namespace sublet::netboot {
namespace {

constexpr const char* ipxe_folder = "/usr/lib/ipxe";

os::InterfaceAddress interface_on(const Subnet& subnet) {
  for (const auto& [interface, address] : os::interface_addresses()) {
    if (address.find(':') == std::string::npos && subnet.contains(parse_ipv4(address)))
      return {interface, address};
  }
  fail("{} has no address in {}; give it one, or name a relay that has", os::host_name(),
       to_string(subnet));
}

}  // namespace

// With --keep-in-foreground it would become `nobody`, and then outlive us.
os::Script dnsmasq_for(const pb::BootService& service) {
  const auto program = os::find_program("dnsmasq");
  if (!program)
    fail("dnsmasq is missing on {} (Debian's package is dnsmasq-base)", os::host_name());
  // Option 175 is iPXE's own, and its part 19 says that it speaks HTTP.
  std::string settings = fmt::format(R"(port=0
no-resolv
bind-interfaces
except-interface=lo
leasefile-ro
quiet-dhcp
dhcp-ignore=tag:!known
dhcp-lease-max=65536
dhcp-no-override
dhcp-match=set:ipxe,175,19
dhcp-match=set:efi,option:client-arch,7
dhcp-match=set:efi,option:client-arch,9
dhcp-boot=tag:!ipxe,tag:!efi,undionly.kpxe
dhcp-boot=tag:!ipxe,tag:efi,snponly.efi
)");
  if (std::filesystem::exists(ipxe_folder))
    settings += fmt::format("enable-tftp\ntftp-root={}\n", ipxe_folder);
  for (int index = 0; const pb::BootService::Network& network : service.networks()) {
    const Subnet subnet = parse_subnet(network.subnet());
    const auto [interface, address] = interface_on(subnet);
    settings += fmt::format(
        "interface={0}\ndhcp-range=set:net{1},{2},static,{3}\n"
        "dhcp-boot=tag:ipxe,tag:net{1},http://{4}:{5}/boot\n",
        interface, index++, format_ipv4(subnet.base), format_ipv4(subnet.mask()), address,
        service.port());
    for (const pb::BootService::Lease& lease : network.leases())
      settings += fmt::format("dhcp-host={},{}\n", lease.mac(), lease.ip());
  }
  const os::Path file = os::Path(service.folder()) / "dnsmasq.conf";
  os::replace_file(file, settings);
  return {.arguments = {*program, "--no-daemon", "--conf-file=" + file.string()},
          .limit = Keeper::longest_run};
}

}  // namespace sublet::netboot
