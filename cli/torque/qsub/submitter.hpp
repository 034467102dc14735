#pragma once

#include <map>
#include <string>

namespace sublet::torque {

using Environment = std::map<std::string, std::string, std::less<>>;

// The surroundings in which qsub was started.
struct Submitter {
  std::string host;
  std::string directory;  // absolute, with symbolic links as the user's shell shows them
  Environment environment;
  bool shares_our_files = true;  // or else paths are taken as they are written

  static Submitter of_this_process();

  // Empty if it is not set.
  std::string variable(std::string_view name) const;
};

}  // namespace sublet::torque
