#pragma once

#include "common/os/file.hpp"

namespace sublet::test {

// A real munged, with its socket in `directory`. Those with the same key trust one another.
class Munge {
 public:
  Munge(os::Path directory, char key);
  ~Munge();
  Munge(const Munge&) = delete;
  Munge& operator=(const Munge&) = delete;

  os::Path socket() const { return directory_ / "socket"; }

 private:
  os::Path directory_;
};

}  // namespace sublet::test
