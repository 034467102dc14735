#pragma once

#include "common/os/file.hpp"

namespace sublet::os {

// For a file with a password. Throws if every user could read it.
inline std::string read_secret_file(const Path& path) {
  using std::filesystem::perms;
  std::string text = read_file(path);
  if ((status(path).permissions() & perms::others_all) != perms::none)
    fail("every user can read {0}; run `chmod 600 {0}`", path.string());
  return text;
}

}  // namespace sublet::os
