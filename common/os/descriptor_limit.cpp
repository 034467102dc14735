#include "common/os/descriptor_limit.hpp"

#include <sys/resource.h>

#include <atomic>

namespace sublet::os {
namespace {

std::atomic<rlim_t> original{0};

}  // namespace

std::size_t raise_descriptor_limit() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  if (original == 0) original = files.rlim_cur;
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
  return files.rlim_cur;
}

void restore_descriptor_limit() {
  rlimit files{};
  if (original == 0 || ::getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = original;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace sublet::os
