#include "agent/node.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "agent/household.hpp"
#include "agent/job_process.hpp"
#include "agent/site.hpp"
#include "common/model/text.hpp"
#include "common/os/process.hpp"
#include "common/os/tcp.hpp"

namespace sublet::agent {
namespace {

using namespace std::chrono_literals;

constexpr const char* sshd = "/usr/sbin/sshd";
constexpr const char* sshd_log = "/run/sublet-sshd.log";
constexpr std::uint16_t ssh_port = 22;
constexpr int most_looks = 6000;

// A whole class may connect in the same second.
std::string sshd_settings(const os::Path& host_key, const os::Path& directory) {
  return fmt::format(R"(HostKey {}
AuthorizedKeysFile {}/%u .ssh/authorized_keys
AuthenticationMethods publickey
PermitRootLogin prohibit-password
MaxStartups 200
PidFile none
Subsystem sftp internal-sftp
SetEnv SUBLET_DIR={} PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:{}
)",
                     host_key.string(), member_keys, directory.string(),
                     programs_directory().string());
}

bool sshd_listens() {
  const os::Fd socket = os::start_connecting("127.0.0.1", ssh_port);
  pollfd connected{.fd = socket.get(), .events = POLLOUT};
  return socket && ::poll(&connected, 1, 1000) > 0 && os::connection_error(socket.get()) == 0;
}

void start_sshd(const std::string& host_key, const os::Path& directory) {
  if (::access(sshd, X_OK) != 0) {
    fail("a login node needs {}, which the image lacks; build it with --package openssh-server",
         sshd);
  }
  // Where Debian's and Red Hat's sshd shut their unprivileged part in.
  for (const char* empty : {"/run/sshd", "/var/empty/sshd"})
    std::filesystem::create_directories(empty);
  const os::Path key = "/etc/ssh/sublet_host_key";
  const os::Path settings = "/etc/ssh/sublet_sshd_config";
  os::replace_file(key, host_key, 0600);
  os::replace_file(settings, sshd_settings(key, directory), 0644);

  const pid_t server = os::fork_into({});
  if (server == 0) {
    const int log = ::open(sshd_log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log >= 0) ::dup2(log, STDERR_FILENO);
    ::execl(sshd, sshd, "-D", "-e", "-f", settings.c_str(), nullptr);
    ::_exit(1);
  }
  for (int look = 0; !sshd_listens(); ++look) {
    if (look == most_looks || ::waitpid(server, nullptr, WNOHANG) == server)
      fail("sshd does not start: {}", printable(trim(os::last_lines(sshd_log, 1))));
    std::this_thread::sleep_for(5ms);
  }
}

}  // namespace

void start_services(const pb::ToAgent::Launch& launch, const os::Path& directory) {
  ::setsid();
  if (launch.expendable()) offer_to_oom_killer();
  // The console is a file of the host's.
  const os::Fd nothing = os::open_file("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    ::dup2(nothing.get(), stream);
  if (!launch.membership().host_key().empty())
    start_sshd(launch.membership().host_key(), directory);
}

// A signal to the whole node is for its members' processes, which need the node while they end.
void keep_node() {
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_BLOCK, &all, nullptr);
  std::signal(SIGCHLD, SIG_IGN);
  for (;;) ::pause();
}

}  // namespace sublet::agent
