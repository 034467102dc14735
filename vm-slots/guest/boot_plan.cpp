#include "vm-slots/guest/boot_plan.hpp"

#include <algorithm>
#include <set>

#include "common/model/text.hpp"

namespace sublet::vm {
namespace {

// FNV-1a, since std::hash may change with the compiler while a guest runs on.
std::uint64_t stable_hash(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

os::Path without_detours(const os::Path& path) {
  if (!path.is_absolute()) fail("{} is not an absolute path", path.string());
  return (path / "").lexically_normal().parent_path();
}

// The lines whose words `unwanted` passes.
std::string lines_without(
    std::string_view text,
    const std::function<bool(const std::vector<std::string_view>&)>& unwanted) {
  std::string kept;
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = words(line);
    if (!fields.empty() && !unwanted(fields)) kept += fmt::format("{}\n", line);
  }
  return kept;
}

}  // namespace

pb::BootPlan plan_boot(const driver::SlotSpec& spec) {
  std::set<os::Path> folders;
  for (const os::Path& folder : spec.shared_folders) folders.insert(without_detours(folder));
  const os::Path root = spec.root.empty() ? "/" : without_detours(spec.root);
  const bool shares_everything = folders.contains("/");
  if (shares_everything && root != "/") {
    fail("a slot with a root of its own cannot share /: name the folders that it needs");
  }

  pb::BootPlan plan;
  plan.set_host_name(spec.name);
  plan.mutable_root()->set_tag("root");
  plan.mutable_root()->set_path(root);
  plan.mutable_root()->set_writable(shares_everything);
  if (!spec.network.bridge.empty()) {
    plan.mutable_network()->set_ip(spec.network.ip);
    plan.mutable_network()->set_prefix(spec.network.prefix);
    plan.mutable_network()->set_gateway(spec.network.gateway);
  }
  if (shares_everything) return plan;
  for (const os::Path& folder : folders) {
    // QEMU would serve it as root, and take the guest's word for who asks.
    if (spec.tenant) {
      plan.add_remote_folders(folder);
      continue;
    }
    pb::BootPlan::Share& share = *plan.add_folders();
    share.set_tag(fmt::format("folder{}", plan.folders_size()));
    share.set_path(folder);
    share.set_writable(true);
  }
  return plan;
}

void plan_remote_folders(pb::BootPlan& plan, const std::vector<driver::Mount>& mounts,
                         const std::function<os::Path(const os::Path&)>& resolve) {
  std::set<os::Path> remote;
  for (const pb::BootPlan::Share& share : shares_of(plan)) {
    if (!share.writable()) continue;
    const os::Path real = resolve(share.path());
    for (const driver::Mount& mount : mounts) {
      // A diskless host's root is trusted by its server.
      if (!mount.is_remote() || mount.path == "/") continue;
      if (driver::is_within(real, mount.path)) {
        remote.insert(share.path());
      } else if (driver::is_within(mount.path, real)) {
        remote.insert(share.path() / mount.path.lexically_relative(real));
      }
    }
  }
  const auto is_served = [&](const os::Path& path) {
    return std::ranges::any_of(plan.remote_folders(), [&](const os::Path& folder) {
      return driver::is_within(path, folder);
    });
  };
  for (const os::Path& folder : remote) {
    if (!is_served(folder)) plan.add_remote_folders(folder);
  }
  auto& folders = *plan.mutable_folders();
  const auto unneeded = [&](const pb::BootPlan::Share& share) { return is_served(share.path()); };
  folders.erase(std::remove_if(folders.begin(), folders.end(), unneeded), folders.end());
}

std::string hosts_for_guest(std::string_view hosts, const pb::BootPlan& plan) {
  if (!plan.has_network()) return fmt::format("{}\n127.0.1.1 {}\n", trim(hosts), plan.host_name());
  // Debian gives the host's name that address, which in the guest is the guest.
  return lines_without(hosts, [](auto& fields) { return fields[0] == "127.0.1.1"; }) +
         fmt::format("{} {}\n", plan.network().ip(), plan.host_name());
}

std::string resolver_for_guest(std::string_view resolv_conf) {
  return lines_without(resolv_conf, [](auto& fields) {
    return fields.size() > 1 && fields[0] == "nameserver" &&
           (fields[1].starts_with("127.") || fields[1] == "::1");
  });
}

std::string mac_address(const driver::GuestNetwork& network) {
  if (!network.mac.empty()) return network.mac;
  const std::uint64_t hash = stable_hash(network.ip);
  std::string mac = "52";  // locally administered, and not a group's
  for (unsigned byte = 0; byte < 5; ++byte) mac += fmt::format(":{:02x}", hash >> 8 * byte & 0xff);
  return mac;
}

std::string interface_name(const driver::SlotSpec& spec) {
  return fmt::format("sublet{:08x}", stable_hash(domain_name(spec)) & UINT32_MAX);
}

std::vector<pb::BootPlan::Share> shares_of(const pb::BootPlan& plan) {
  std::vector<pb::BootPlan::Share> shares{plan.root()};
  shares.insert(shares.end(), plan.folders().begin(), plan.folders().end());
  if (plan.has_programs()) shares.push_back(plan.programs());
  return shares;
}

Bytes in_huge_pages(Bytes size) {
  constexpr Bytes page = 2 * mebibyte;
  return (size + page - 1) / page * page;
}

Bytes memory_with_overhead(Bytes for_jobs) {
  constexpr Bytes kernel_and_agent = 256 * mebibyte;

  // The kernel describes each page in 1/64 of its size; page tables and reserves are the rest.
  return in_huge_pages(for_jobs + for_jobs / 40 + kernel_and_agent);
}

std::string domain_name(const driver::SlotSpec& spec) {
  // Short enough for the addresses of the sockets that are named after it.
  return fmt::format("sublet-{:.32}-{:016x}", spec.name,
                     stable_hash(without_detours(spec.directory).native()));
}

}  // namespace sublet::vm
