// sublet-unpack FILE MOST_BYTES MOST_ENTRIES [DIRECTORY trusted|hidden|exposed FIRST_ID]
//
// Reads an image file for a daemon, and prints the fields of Contents, one to a line. It expects a
// hostile file to take it over, so before the first byte it gives up all but reading that file and
// writing beneath DIRECTORY.
#include <fcntl.h>
#include <grp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <optional>
#include <vector>

#include "common/model/text.hpp"
#include "images/format/image_reader.hpp"
#include "images/system_calls.hpp"

namespace sublet::images {
namespace {

constexpr uid_t nobody = 65534;

std::uint64_t number(const std::string& text) {
  const auto value = parse_unsigned(text);
  if (!value) fail("'{}' is not a number", printable(text));
  return *value;
}

Trust trust_of(const std::string& word) {
  if (word == "trusted") return Trust::trusted;
  return word == "hidden" ? Trust::hidden : Trust::exposed;
}

void limit_memory(const Limits& limits) {
  const rlim_t most = gibibyte + std::min<Bytes>(limits.entries, 16'000'000) * kibibyte;
  const rlimit memory{most, most};
  const rlimit no_core{};
  ::setrlimit(RLIMIT_AS, &memory);  // fails only if the limit is lower already
  ::setrlimit(RLIMIT_CORE, &no_core);
}

void confine(bool writes) {
  std::vector<const char*> calls{"read",   "write",  "close",   "brk",   "mmap",
                                 "munmap", "mremap", "madvise", "futex", "exit_group"};
  if (writes) {
    calls.insert(calls.end(), {"openat", "mkdirat", "symlinkat", "linkat", "fchownat", "fchmodat",
                               "fsetxattr", "utimensat", "lseek", "ftruncate"});
  } else if (::geteuid() == 0) {
    // EINVAL and EPERM: a user namespace, whose root is no more than its maker.
    const bool became =
        ::setgroups(0, nullptr) == 0 && ::setgid(nobody) == 0 && ::setuid(nobody) == 0;
    if (!became && errno != EINVAL && errno != EPERM) os::fail_errno("cannot give up root");
  }
  allow_only_calls(calls);
}

Contents run(const std::vector<std::string>& words) {
  if (words.size() != 3 && words.size() != 6)
    fail("this program is run by Sublet's daemons; see `sublet image --help`");
  const os::Fd file = os::open_file(words[0], O_RDONLY);
  const Limits limits{number(words[1]), number(words[2])};
  std::optional<Extractor> extractor;
  if (words.size() == 6) {
    if (::chdir(words[3].c_str()) != 0 ||
        (::geteuid() == 0 && (::chroot(".") != 0 || ::chdir("/") != 0)))
      os::fail_errno("cannot enter {}", words[3]);
    extractor.emplace(".", trust_of(words[4]), static_cast<uid_t>(number(words[5])));
  }
  ::umask(0);
  limit_memory(limits);
  confine(extractor.has_value());
  return read_image(read_from(file.get()), limits, extractor ? &*extractor : nullptr);
}

}  // namespace
}  // namespace sublet::images

int main(int argc, char** argv) try {
  const auto contents = sublet::images::run({argv + 1, argv + argc});
  const std::string answer = fmt::format(
      "{}\n{}\n{}\n{}\n{}\n{}\n", contents.unpacked_size, contents.entries, contents.system,
      contents.has_shell, contents.architecture, sublet::join(contents.machine, " "));
  return sublet::os::write_all(STDOUT_FILENO, answer) ? 0 : 1;
} catch (const std::bad_alloc&) {
  std::fputs("the image's list of files takes too much memory\n", stderr);
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
