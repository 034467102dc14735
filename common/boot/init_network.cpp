#include "common/boot/init_network.hpp"

#include <arpa/inet.h>
#include <linux/ipv6.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <bit>

#include "common/os/file.hpp"

namespace sublet::boot {
namespace {

void control(int family, unsigned long request, void* argument, std::string_view action) {
  const os::Fd socket(::socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (::ioctl(socket.get(), request, argument) != 0) os::fail_errno("cannot {}", action);
}

ifreq about(std::string_view interface) {
  ifreq request{};
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  return request;
}

void bring_up(std::string_view interface) {
  ifreq request = about(interface);
  control(AF_INET, SIOCGIFFLAGS, &request, fmt::format("find {}", interface));
  request.ifr_flags |= IFF_UP;
  control(AF_INET, SIOCSIFFLAGS, &request, fmt::format("bring up {}", interface));
}

sockaddr ipv4(in_addr_t number) {
  return std::bit_cast<sockaddr>(sockaddr_in{.sin_family = AF_INET, .sin_addr = {number}});
}

void configure_ipv4(const Address& address) {
  ifreq request = about(address.card);
  request.ifr_addr = ipv4(::inet_addr(address.ip.c_str()));
  control(AF_INET, SIOCSIFADDR, &request, "take the address " + address.ip);
  request.ifr_netmask = ipv4(htonl(UINT32_MAX << (32 - address.prefix)));
  control(AF_INET, SIOCSIFNETMASK, &request, "set the network's prefix");
  if (address.gateway.empty()) return;
  rtentry route{.rt_dst = ipv4(INADDR_ANY),
                .rt_gateway = ipv4(::inet_addr(address.gateway.c_str())),
                .rt_genmask = ipv4(INADDR_ANY),
                .rt_flags = RTF_UP | RTF_GATEWAY};
  control(AF_INET, SIOCADDRT, &route, "use the gateway " + address.gateway);
}

void configure_ipv6(const Address& address) {
  const auto index = static_cast<int>(::if_nametoindex(address.card.c_str()));
  in6_ifreq request{.ifr6_prefixlen = address.prefix, .ifr6_ifindex = index};
  ::inet_pton(AF_INET6, address.ip.c_str(), &request.ifr6_addr);
  control(AF_INET6, SIOCSIFADDR, &request, "take the address " + address.ip);
  if (address.gateway.empty()) return;
  in6_rtmsg route{.rtmsg_metric = 1, .rtmsg_flags = RTF_UP | RTF_GATEWAY, .rtmsg_ifindex = index};
  ::inet_pton(AF_INET6, address.gateway.c_str(), &route.rtmsg_gateway);
  control(AF_INET6, SIOCADDRT, &route, "use the gateway " + address.gateway);
}

}  // namespace

void take_host_name(const std::string& name) {
  bring_up("lo");
  if (::sethostname(name.data(), name.size()) != 0)
    os::fail_errno("cannot take the host name {}", name);
}

void take_address(const Address& address) {
  // The first job may want the address at once.
  os::try_write_control(fmt::format("/proc/sys/net/ipv6/conf/{}/accept_dad", address.card), "0");
  if (address.mtu != 0) {
    ifreq request = about(address.card);
    request.ifr_mtu = static_cast<int>(address.mtu);
    control(AF_INET, SIOCSIFMTU, &request, "take the network's MTU");
  }
  bring_up(address.card);
  address.ip.find(':') == std::string::npos ? configure_ipv4(address) : configure_ipv6(address);
}

}  // namespace sublet::boot
