// The keys of a host's configuration that are about networks.
#pragma once

#include "common/config/table_reader.hpp"
#include "hostd/config/config.hpp"

namespace sublet::hostd {

std::string parse_interface(const std::string& text);

void read_network(config::TableReader& table, HostConfig& host);
void read_network(config::TableReader& table, driver::GuestNetwork& network);

void write_network(const HostConfig& host, toml::table& table);
void write_network(const driver::GuestNetwork& network, toml::table& table);

}  // namespace sublet::hostd
