#include "tests/fuzz/area.hpp"

#include <fcntl.h>

#include <cstdlib>

#include "common/model/text.hpp"

namespace sublet::fuzz {
namespace {

struct TemporaryFolder {
  TemporaryFolder() {
    std::string name = std::filesystem::temp_directory_path() / "sublet-fuzz-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category());
    path = name;
  }
  TemporaryFolder(TemporaryFolder&&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    remove_all(path, ignored);
  }

  os::Path path;
};

}  // namespace

bool accepts(const Parser& parser, std::string_view input) try {
  parser.parse(input);
  return true;
} catch (const Error&) {
  return false;
}

void require(bool holds, std::string_view property) {
  if (!holds) throw std::logic_error(fmt::format("it is not so that {}", property));
}

void require_readable(std::string_view written, const std::function<bool()>& reads_the_same) {
  std::string outcome = "is read as something else";
  try {
    if (reads_the_same()) return;
  } catch (const Error& error) {
    outcome = fmt::format("is refused: {}", error.what());
  }
  throw std::logic_error(fmt::format("our own '{}' {}", printable(written), outcome));
}

const os::Path& own_folder() {
  static const TemporaryFolder folder;
  return folder.path;
}

void write_in_own_folder(const os::Path& name, std::string_view contents) {
  const os::Fd file = os::open_file(own_folder() / name, O_WRONLY | O_CREAT | O_TRUNC);
  require(os::write_all(file.get(), contents), "the temporary folder has room");
}

}  // namespace sublet::fuzz
