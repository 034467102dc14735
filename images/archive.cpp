#include "images/archive.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "common/os/script.hpp"
#include "images/digest.hpp"

namespace sublet::images {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// Only there to end a helper that hangs, so it allows for a megabyte a second.
std::chrono::milliseconds time_limit(const Limits& limits) {
  return 10min + std::chrono::seconds(limits.unpacked_size / mebibyte);
}

// See unpack_main.cpp for what is said.
Contents run_helper(const os::Path& file, const Limits& limits, std::vector<std::string> words,
                    const std::stop_token& stop) {
  words.insert(words.begin(),
               {os::sibling_program("sublet-unpack"), fs::absolute(file),
                std::to_string(limits.unpacked_size), std::to_string(limits.entries)});
  const os::ScriptResult result = os::run_script(
      {.arguments = std::move(words), .limit = time_limit(limits), .errors_apart = true}, stop);
  if (result.exit_code == 1) fail("{}", printable(trim(result.errors.head)));
  if (!result.failure.empty()) fail("sublet-unpack, which reads images, {}", result.failure);
  const auto lines = split(result.output.head, '\n');
  if (lines.size() < 6) fail("sublet-unpack, which reads images, gave no answer");
  return {.unpacked_size = parse_unsigned(lines[0]).value_or(limits.unpacked_size),
          .entries = parse_unsigned(lines[1]).value_or(limits.entries),
          .system = printable(lines[2]),
          .has_shell = lines[3] == "true",
          .architecture = printable(lines[4]),
          .machine = machine_in(lines[5])};
}

bool is_out_of_others_reach(const os::Path& directory) {
  for (os::Path above = fs::canonical(directory); above != above.root_path();) {
    above = above.parent_path();
    struct stat status{};
    if (::stat(above.c_str(), &status) == 0 && status.st_uid == ::geteuid() &&
        (status.st_mode & (S_IXGRP | S_IXOTH)) == 0)
      return true;
  }
  return false;
}

}  // namespace

std::string sha256_of(const os::Path& file, const std::stop_token& stop) {
  const os::Fd input = os::open_file(file, O_RDONLY);
  Digest digest;
  std::string buffer(256 * kibibyte, '\0');
  while (!stop.stop_requested()) {
    const ssize_t count = ::read(input.get(), buffer.data(), buffer.size());
    if (count == 0) return digest.finish();
    if (count > 0) digest.add({buffer.data(), static_cast<std::size_t>(count)});
    if (count < 0 && errno != EINTR) os::fail_errno("cannot read {}", file.string());
  }
  fail("the reading of {} was stopped", file.string());
}

Contents inspect(const os::Path& file, const Limits& limits, const std::stop_token& stop) {
  return run_helper(file, limits, {}, stop);
}

Contents unpack(const os::Path& file, const os::Path& directory, const Limits& limits, bool trusted,
                const std::stop_token& stop, uid_t first_id) {
  if (::mkdir(directory.c_str(), 0700) != 0 && errno != EEXIST)
    os::fail_errno("cannot make {}", directory.string());
  if (!fs::is_directory(fs::symlink_status(directory)) || !fs::is_empty(directory))
    fail("cannot unpack into {}, which is not an empty directory", directory.string());
  try {
    const char* trust = is_out_of_others_reach(directory) ? "hidden" : "exposed";
    return run_helper(
        file, limits,
        {fs::absolute(directory), trusted ? "trusted" : trust, std::to_string(first_id)}, stop);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(directory, ignored);
    throw;
  }
}

}  // namespace sublet::images
