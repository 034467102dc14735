// sublet-store carries out `sublet backup` and `sublet restore`, which a static program cannot. Its
// arguments are the verb, the server's directory, the backup, and the verb's one flag if it is set.
#include <sys/stat.h>
#include <unistd.h>

#include "common/model/error.hpp"
#include "common/model/text.hpp"
#include "common/os/descriptor.hpp"
#include "server-integration/store/backup.hpp"

int main(int argc, char** argv) try {
  using namespace sublet;
  const std::string_view verb = argc < 4 ? "" : argv[1];
  if (verb != "backup" && verb != "restore")
    fail("this program is run by `sublet backup` and `sublet restore`; see their --help");
  ::umask(022);
  const os::ClusterDir dir(argv[2]);
  const bool has_flag = argc > 4;
  os::write_all(STDOUT_FILENO, verb == "backup" ? server::back_up(dir, argv[3], !has_flag)
                                                : server::restore(dir, argv[3], has_flag));
  return 0;
} catch (const std::exception& error) {
  sublet::os::write_all(STDERR_FILENO, "sublet: " + sublet::printable(error.what()) + "\n");
  return 1;
}
