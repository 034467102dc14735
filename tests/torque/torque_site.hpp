#pragma once

#include <gmock/gmock.h>

#include "common/model/text.hpp"
#include "tests/end_to_end/setups.hpp"

namespace sublet::test {

// A lent host with four CPUs, on which commands run as alice. It needs root.
class TorqueSite : public RootCluster {
 protected:
  void open_site(const std::string& flags = "") {
    up("--cpus 4 " + flags);
    shell("qmgr -c 'set server kill_delay = 1'");
    become("alice");
  }

  std::string as(const std::string& other, const std::string& command) {
    const std::string before = user();
    become(other);
    const os::Finished finished = attempt(command);
    become(before);
    return fmt::format("{}{}", trim(finished.output),
                       finished.status == 0 ? "" : fmt::format(" [{}]", finished.status));
  }

  // The output, and the exit code in brackets unless that is 0.
  std::string result_of(const std::string& command) { return as(user(), command); }

  void await_output(const std::string& command, const std::string& text) const {
    wait_until(fmt::format("`{}` says '{}'", command, text),
               [&] { return attempt(command).output.find(text) != std::string::npos; });
  }

  // An owner's job that holds the whole host until give_back().
  void reclaim() {
    owners_job_ = as("",
                     "echo 'until [ -e released ]; do sleep 0.02; done' | qsub -q owner -n -d . -j "
                     "oe -o /dev/null");
    await_state(owners_job_, "R");
  }

  void give_back() {
    open_gate("released");
    await_state(owners_job_, "C");
  }

 private:
  std::string owners_job_;
};

}  // namespace sublet::test
