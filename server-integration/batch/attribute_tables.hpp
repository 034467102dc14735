// Every attribute that qmgr knows.
#pragma once

#include "server-integration/batch/attributes.hpp"

namespace sublet::server {

std::span<const AttributeDefinition> server_attributes();
std::span<const AttributeDefinition> queue_attributes();
std::span<const AttributeDefinition> host_attributes();
std::span<const AttributeDefinition> node_attributes();

}  // namespace sublet::server
