#include "common/os/systemd.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <syslog.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "common/model/job.hpp"
#include "common/model/text.hpp"
#include "common/os/descriptor.hpp"

namespace sublet::os {
namespace {

std::atomic<int> journal = -1;

// A path that starts with '@' is abstract.
void send_datagram(int socket, std::string_view path, std::string_view text) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path.starts_with('@')) address.sun_path[0] = '\0';
  ::sendto(socket, text.data(), text.size(), MSG_NOSIGNAL, reinterpret_cast<sockaddr*>(&address),
           static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size()));
}

std::string subject_of(std::string_view line) {
  const auto first = words(line.substr(0, 300));
  if (first.size() < 2) return "";
  const std::string_view name = first[1].substr(0, first[1].find_first_of(":,'"));
  if (const auto run = first[0] == "run" ? parse_run_id(name) : std::nullopt)
    return fmt::format("SUBLET_JOB={}\n", job_label(run->job));
  if (const auto job = first[0] == "job" ? parse_job_reference(name) : std::nullopt)
    return fmt::format("SUBLET_JOB={}\n", job_label(job->number));
  if (first[0] == "host") return fmt::format("SUBLET_HOST={}\n", name);
  return first[0] == "slot" ? fmt::format("SUBLET_SLOT={}\n", name) : "";
}

}  // namespace

Readiness::Readiness() {
  const char* socket = std::getenv("NOTIFY_SOCKET");
  if (socket != nullptr) socket_ = socket;
  ::unsetenv("NOTIFY_SOCKET");
}

void Readiness::announce() {
  if (socket_.empty()) return;
  const Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  send_datagram(socket.get(), std::exchange(socket_, ""), "READY=1");
}

bool open_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status{};
  if (stream == nullptr || ::fstat(STDERR_FILENO, &status) != 0) return false;
  const std::string own_mark = fmt::format("process {}", ::getpid());
  if (stream != fmt::format("{}:{}", status.st_dev, status.st_ino) && stream != own_mark)
    return false;
  ::setenv("JOURNAL_STREAM", own_mark.c_str(), 1);
  journal = ::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  constexpr int room = 8 << 20;
  ::setsockopt(journal, SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof room);
  return true;
}

void tell_journal(bool is_warning, std::string_view line) {
  if (journal < 0) return;
  send_datagram(journal, "/run/systemd/journal/socket",
                fmt::format("PRIORITY={}\nSYSLOG_IDENTIFIER={}\n{}MESSAGE={}\n",
                            is_warning ? LOG_WARNING : LOG_INFO, program_invocation_short_name,
                            subject_of(line), line));
}

}  // namespace sublet::os
