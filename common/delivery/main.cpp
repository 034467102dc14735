// sublet-deliver writes one piece of a job's output, read from standard input, as the job's user.
#include <fcntl.h>
#include <grp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/delivery/protocol.hpp"
#include "common/os/account.hpp"
#include "common/os/file.hpp"
#include "common/wire/host.pb.h"

namespace sublet::delivery {
namespace {

constexpr unsigned patience_s = 60;

// The real ids stay, so that the user cannot stop this process, for which others' output waits.
// So its own /proc/self/mem must stay root's, whatever fs.suid_dumpable says.
void become(const std::string& user) {
  const auto account = os::find_account(user);
  if (!account) fail("the user {} has no account", user);
  if (account->uid == ::geteuid()) return;
  if (::initgroups(user.c_str(), account->gid) != 0 || ::setegid(account->gid) != 0 ||
      ::seteuid(account->uid) != 0 || ::prctl(PR_SET_DUMPABLE, 0) != 0) {
    os::fail_errno("cannot become {}", user);
  }
}

bool is_there(const pb::OutputPiece& piece) {
  struct stat file{};
  return ::stat(piece.path().c_str(), &file) == 0 && std::cmp_equal(file.st_size, piece.size()) &&
         digest_of(file) == piece.digest();
}

// Never empties the file first: if it is the sender's own after all, that gets its own bytes back.
bool write(const pb::OutputPiece& piece) {
  if (piece.bytes().empty() && is_there(piece)) return true;
  ::umask(piece.umask());
  os::Fd file = os::open_file(piece.path(), O_WRONLY | O_CREAT | O_NOCTTY | O_NONBLOCK, 0666);
  const bool is_last = piece.offset() + piece.bytes().size() == piece.size();
  if (::lseek(file.get(), static_cast<off_t>(piece.offset()), SEEK_SET) < 0 ||
      !os::write_all(file.get(), piece.bytes()) ||
      (is_last && (::ftruncate(file.get(), static_cast<off_t>(piece.size())) != 0 ||
                   ::fsync(file.get()) != 0)) ||
      ::close(file.release()) != 0) {
    os::fail_errno("cannot write {}", piece.path());
  }
  return is_last;
}

}  // namespace
}  // namespace sublet::delivery

int main(int argc, char** /*argv*/) try {
  using namespace sublet;
  ::alarm(delivery::patience_s);
  pb::OutputPiece piece;
  if (argc > 1 || ::isatty(STDIN_FILENO) != 0 || !piece.ParseFromString(os::read_all(STDIN_FILENO)))
    fail("sublet-deliver writes jobs' output; Sublet's daemons start it");
  delivery::become(piece.user());
  if (delivery::write(piece)) os::write_all(STDOUT_FILENO, delivery::complete);
  return 0;
} catch (const std::exception& error) {
  sublet::os::write_all(STDERR_FILENO, std::string(error.what()) + "\n");
  return 1;
}
