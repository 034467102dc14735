#include "tests/support/munge.hpp"

#include <csignal>

#include "common/os/process.hpp"
#include "tests/support/sandbox.hpp"

namespace sublet::test {

// --force, because anyone may write to a test's directory.
Munge::Munge(os::Path directory, char key) : directory_(std::move(directory)) {
  const auto munged = os::find_program("munged");
  if (!munged) fail("install munge");
  os::make_directory(directory_, 0755);
  os::replace_file(directory_ / "key", std::string(64, key));
  std::vector<std::string> arguments{*munged, "--force", "--socket", socket()};
  for (const std::string file : {"key", "log", "pid", "seed"}) {
    arguments.push_back(fmt::format("--{}-file={}", file, (directory_ / file).string()));
  }
  const os::Finished started = os::run({arguments});
  if (started.status != 0) fail("munged did not start: {}", started.output);
}

Munge::~Munge() {
  try {
    EXPECT_TRUE(
        os::signal_and_wait(std::stoi(os::read_file(directory_ / "pid")), SIGKILL, patience()));
    std::filesystem::remove_all(directory_);
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
}

}  // namespace sublet::test
