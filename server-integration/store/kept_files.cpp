#include "server-integration/store/kept_files.hpp"

#include <utility>

#include "common/joining/files.hpp"

namespace sublet::server {
namespace {

constexpr std::string_view tickets = "tickets/";

bool is_ticket(std::string_view name) {
  return name.starts_with(tickets) && name.size() > tickets.size() &&
         name.find_first_not_of("0123456789abcdef", tickets.size()) == std::string_view::npos;
}

std::vector<std::string> single_files(const os::ClusterDir& dir) {
  return {joining::authority_file(dir).filename(), joining::roster_file(dir).filename()};
}

}  // namespace

KeptFiles::KeptFiles(const os::ClusterDir& dir, const Entries& stored) : dir_(dir) {
  for (auto entry = stored.lower_bound({kind, ""});
       entry != stored.end() && entry->first.first == kind; ++entry) {
    const std::string& name = entry->first.second;
    if (is_ticket(name) || std::ranges::count(single_files(dir), name) > 0)
      stored_[name] = entry->second;
  }
  if (stored_.empty()) return;
  os::make_directory(dir.server_state() / "tickets", 0700);
  std::map<std::string, std::string> present = read();
  for (const auto& [name, bytes] : stored_) {
    const auto file = present.extract(name);
    if (!file || file.mapped() != bytes) joining::write_durably(dir.server_state() / name, bytes);
  }
  for (const auto& [name, bytes] : present) std::filesystem::remove(dir.server_state() / name);
}

std::map<std::string, std::string> KeptFiles::read() const {
  std::vector<std::string> names = single_files(dir_);
  std::error_code missing;
  for (const auto& file :
       std::filesystem::directory_iterator(dir_.server_state() / tickets, missing)) {
    std::string name = std::string(tickets) + file.path().filename().string();
    if (is_ticket(name)) names.push_back(std::move(name));
  }
  std::map<std::string, std::string> files;
  for (const std::string& name : names) {
    if (auto bytes = os::try_read_file(dir_.server_state() / name)) files[name] = std::move(*bytes);
  }
  return files;
}

void KeptFiles::take_changes(Changes& changes) {
  if (!std::exchange(is_stirred_, false)) return;
  std::map<std::string, std::string> gone = std::exchange(stored_, read());
  for (const auto& [name, bytes] : stored_) {
    const auto before = gone.extract(name);
    if (!before || before.mapped() != bytes) changes.entries[{kind, name}] = bytes;
  }
  // A file that merely cannot be read must not take the authority or the roster with it.
  for (const auto& [name, bytes] : gone) {
    if (is_ticket(name)) changes.entries[{kind, name}].reset();
  }
}

}  // namespace sublet::server
