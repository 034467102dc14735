#include "common/driver/provisions.hpp"

#include "common/driver/boot_scripts.hpp"
#include "common/driver/tenancy.hpp"
#include "common/model/text.hpp"

namespace sublet::driver {
namespace {

namespace fs = std::filesystem;

std::string omission(const os::Path& path, std::string_view who) {
  return fmt::format("sublet: {} is left out of this user's own image, as {} may read it\n",
                     printable(path.native()), who);
}

void gather_files_as(const Tenant& tenant, std::span<const os::Path> files,
                     Provisions& provisions) {
  read_as(tenant, [&] {
    std::vector<os::Path> readable;
    for (const os::Path& file : files) {
      if (os::try_read_file(file) || errno != EACCES) {
        readable.push_back(file);
      } else {
        provisions.omissions += omission(file, "only others");
      }
    }
    provisions.files = gather_site_files(readable);
  });
}

bool is_readable_by_all(const os::Path& file) {
  fs::perms needed = fs::perms::others_read;
  for (os::Path path = canonical(file); path.has_relative_path(); path = path.parent_path()) {
    if ((status(path).permissions() & needed) == fs::perms::none) return false;
    needed = fs::perms::others_exec;
  }
  return true;
}

}  // namespace

Provisions gather_provisions(std::span<const os::Path> files, std::span<const os::Path> scripts,
                             const std::optional<Tenant>& tenant) {
  Provisions provisions;
  if (tenant) {
    gather_files_as(*tenant, files, provisions);
  } else {
    provisions.files = gather_site_files(files);
  }
  for (const os::Path& script : scripts) {
    std::string text = with_unix_lines(os::read_file(script));
    if (tenant && !is_readable_by_all(script)) {
      provisions.omissions += omission(script, "not everyone");
      continue;
    }
    provisions.boot_scripts.push_back(
        {place_of_boot_script(provisions.boot_scripts.size(), script), std::move(text), 0700});
  }
  return provisions;
}

}  // namespace sublet::driver
