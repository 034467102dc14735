#pragma once

#include "common/os/script.hpp"
#include "images/netboot/netboot.pb.h"

namespace sublet::netboot {

// A dnsmasq that leads the service's machines to iPXE, and iPXE to our port. It answers no other
// machine. Throws unless this one has an address on each of the networks.
os::Script dnsmasq_for(const pb::BootService& service);

}  // namespace sublet::netboot
