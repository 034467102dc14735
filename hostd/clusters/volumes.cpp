#include "hostd/clusters/volumes.hpp"

#include <unistd.h>

#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "hostd/clusters/services.hpp"

namespace sublet::hostd {

// Of several hosts that come at once, the first to link its file has named the store.
std::string identify_store(const os::Path& store) {
  const os::Path file = store / ".sublet-store";
  if (!exists(file)) {
    const std::string id = fmt::format("{:016x}", os::random_number());
    const os::Path proposal = store / ("." + id);
    os::make_directory(store, 0700);
    os::replace_file(proposal, id + "\n");
    // Or a power cut could part the volumes from their store's name.
    ::fsync(os::open_file(proposal, 0).get());
    const bool is_there = ::link(proposal.c_str(), file.c_str()) == 0 || errno == EEXIST;
    std::filesystem::remove(proposal);
    if (!is_there) fail("cannot make {}", file.string());
  }
  return std::string(trim(os::read_file(file)));
}

os::Path files_of_volume(const os::Path& store, const std::string& volume) {
  if (!is_plain_name(volume)) fail("'{}' is not a volume's folder", printable(volume));
  return store / volume / "files";
}

// Its files may be nested deeper than a path can be.
void delete_volume(const os::Path& store, const std::string& volume) {
  run_to_success({{installed("rm", "coreutils"), "-rf", "--one-file-system", "--",
                   files_of_volume(store, volume).parent_path()}});
}

}  // namespace sublet::hostd
