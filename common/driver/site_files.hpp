// What a slot is given of the host's files, so that it looks like the site's other machines.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "common/driver/guest_network.hpp"
#include "common/os/file.hpp"

namespace sublet::driver {

// Beneath /dev, which is every slot's own whatever its root.
constexpr std::string_view programs_in_slot = "/dev/sublet-bin";
// Holds the slot's own passwd and group, which are mounted over those in /etc.
constexpr std::string_view accounts_in_slot = "/dev/sublet-etc";
constexpr auto account_files = std::to_array<std::string_view>({"passwd", "group"});

// In a container with a root of its own: the libraries of the host's GPU driver.
constexpr std::string_view gpu_libraries_in_slot = "/usr/lib/sublet-gpu";

struct SiteFile {
  os::Path path;
  std::string contents;
  mode_t mode = 0644;
};

// Those of the static programs for jobs that are installed beside this one.
std::vector<os::Path> job_programs();

// On the host: what a root of its own needs for names, Kerberos and modules, and the `named` files.
std::vector<SiteFile> gather_site_files(std::span<const os::Path> named);

// Replaces those about names by what holds for a node on its cluster's network.
void name_node(std::vector<SiteFile>& files, const std::string& name, const GuestNetwork& network);

// The text of a krb5.conf, with what it includes in place, since a missing include is fatal.
std::string flatten_krb5_conf(const os::Path& file);

// Inside the slot's root: its shells' profiles, with a last line that finds the programs.
std::vector<SiteFile> extended_profiles();

// Inside a root that is an overlay, in the stead of whatever is there. Returns its real path.
os::Path install(const SiteFile& file);

}  // namespace sublet::driver
