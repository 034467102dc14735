// What a daemon tells systemd. Both protocols are a datagram of NAME=VALUE lines, and libsystemd
// cannot go into a static program. Each call does nothing unless systemd has started the process.
#pragma once

#include <string>
#include <string_view>

namespace sublet::os {

// Takes what it needs out of the environment, which jobs and helpers would inherit.
class Readiness {
 public:
  Readiness();
  void announce();

 private:
  std::string socket_;
};

// Whether standard error is the journal, or was before this program was executed anew.
bool open_journal();
// With the fields SUBLET_JOB, SUBLET_HOST or SUBLET_SLOT if the line starts with one. The line has
// no control character. It is dropped if the journal is behind.
void tell_journal(bool is_warning, std::string_view line);

}  // namespace sublet::os
