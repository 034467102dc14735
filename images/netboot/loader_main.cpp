// sublet-loader stands in for each of Sublet's programs that needs libraries, on a diskless machine
// whose image may have other versions of them, or none. It runs the program that it is named like.
#include <unistd.h>

#include "common/os/process.hpp"
#include "images/netboot/places.hpp"

int main(int argc, char** argv) try {
  using namespace sublet;
  const os::Path top = netboot::own_folder;
  const os::Path name = ::getpid() == 1 ? "sublet-diskless" : os::Path(argv[0]).filename();
  std::vector<std::string> words{top / "bin/ld.so", "--library-path", top / "lib",
                                 top / "libexec" / name};
  words.insert(words.end(), argv + 1, argv + argc);
  ::execv(words[0].c_str(), os::c_strings(words).data());
  os::fail_errno("this program is for diskless machines, and cannot run {}", words[0]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "sublet-loader: %s\n", error.what());
  return 1;
}
