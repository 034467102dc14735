#include "hostd/steward/claims.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "common/model/duration.hpp"
#include "common/model/text.hpp"
#include "common/os/clock.hpp"
#include "common/os/log.hpp"
#include "common/os/machine.hpp"
#include "common/steward/protocol.hpp"

namespace sublet::hostd {
namespace {

using namespace std::chrono_literals;

// Each takes a descriptor. The host is held long before.
constexpr std::size_t most_logins = 256;

// The boot, and the process's start within it; empty if there is no such process.
std::string birth_of(pid_t process) {
  constexpr std::size_t start_time = 19;  // after the command's name; see proc(5)
  const std::string stat = os::try_read_file(fmt::format("/proc/{}/stat", process)).value_or("");
  const auto fields = words(std::string_view(stat).substr(stat.rfind(')') + 1));
  return fields.size() > start_time ? fmt::format("{}/{}", os::boot_id(), fields[start_time]) : "";
}

void sync_with_directory(const os::Path& file) {
  for (const os::Path& path : {file, file.parent_path()}) {
    if (const os::Fd opened(::open(path.c_str(), O_RDONLY | O_CLOEXEC)); opened)
      ::fsync(opened.get());
  }
}

}  // namespace

Claims::Claims(wire::EventLoop& loop, os::Path file, wire::Callback on_change)
    : loop_(loop), file_(std::move(file)), on_change_(std::move(on_change)), expiry_(loop) {
  load();
  drop_expired();
  await_expiry();
}

// The file has the lines `hand USER UNTIL` and `login USER PROCESS BIRTH`.
void Claims::load() {
  for (const steward::Words& line : steward::parse_lines(os::try_read_file(file_).value_or(""))) {
    const auto number = line.size() < 3 ? std::nullopt : parse_signed(line[2]);
    if (number && line[0] == "hand") {
      by_hand_[line[1]] = *number;
    } else if (number && line[0] == "login" && line.size() > 3) {
      watch(line[1], static_cast<pid_t>(*number), line[3]);
    } else {
      log::warning("passing over a damaged line of {}", file_.string());
    }
  }
}

void Claims::reclaim(const std::string& user, std::int64_t until) {
  by_hand_[user] = until;
  changed(true);
}

std::vector<std::string> Claims::release() {
  std::vector<std::string> users;
  for (const auto& [user, until] : std::exchange(by_hand_, {})) users.push_back(user);
  if (!users.empty()) changed(true);
  return users;
}

void Claims::begin_login(const std::string& user, pid_t process) {
  if (logins_.size() >= most_logins) fail("{} logins hold the host already", most_logins);
  if (!watch(user, process, birth_of(process)))
    fail("the host daemon cannot watch this login's process; they must share a PID namespace");
  log::info("{} reclaims the host by logging in (process {})", user, process);
  changed(false);
}

bool Claims::watch(const std::string& user, pid_t process, const std::string& birth) {
  const os::Fd handle(static_cast<int>(::syscall(SYS_pidfd_open, process, 0)));
  if (!handle || birth.empty() || birth_of(process) != birth) return false;
  auto ending = std::make_unique<wire::Watch>(loop_, handle.get(), wire::Watch::For::reading,
                                              [this, process] { end_login(process); });
  logins_[process] = {user, birth, std::move(ending)};
  return true;
}

void Claims::end_login(pid_t process) {
  const auto login = logins_.extract(process);
  if (login.empty()) return;
  log::info("{} has logged out (process {})", login.mapped().user, process);
  changed(false);
}

std::vector<std::string> Claims::logged_in() const {
  std::set<std::string> users;
  for (const auto& [process, login] : logins_) users.insert(login.user);
  return {users.begin(), users.end()};
}

pb::FromHost::Reclaims Claims::to_message() const {
  pb::FromHost::Reclaims message;
  for (const auto& [user, until] : by_hand_) {
    pb::Reclaim& claim = *message.add_claims();
    claim.set_user(user);
    claim.set_until(until);
  }
  for (const std::string& user : logged_in()) {
    pb::Reclaim& claim = *message.add_claims();
    claim.set_user(user);
    claim.set_by_login(true);
  }
  return message;
}

bool Claims::drop_expired() {
  const std::int64_t now = std::chrono::floor<Seconds>(os::time_now()).count();
  const auto is_over = [now](const auto& claim) {
    if (claim.second == 0 || claim.second > now) return false;
    log::info("the reclaim by {} has run out", claim.first);
    return true;
  };
  return std::erase_if(by_hand_, is_over) > 0;
}

// At least once a minute, since the time of day can be set, and timers do not follow it.
void Claims::await_expiry() {
  std::optional<std::chrono::nanoseconds> delay;
  for (const auto& [user, until] : by_hand_) {
    if (until != 0)
      delay =
          std::min<std::chrono::nanoseconds>(delay.value_or(1min), Seconds(until) - os::time_now());
  }
  if (!delay) return expiry_.cancel();
  expiry_.start(*delay, [this] { drop_expired() ? changed(true) : await_expiry(); });
}

// The owner does not wait for the disk, and a full one does not refuse them.
void Claims::changed(bool by_hand) {
  on_change_();
  await_expiry();
  std::string text;
  for (const auto& [user, until] : by_hand_)
    text += steward::to_line({"hand", user, std::to_string(until)});
  for (const auto& [process, login] : logins_)
    text += steward::to_line({"login", login.user, std::to_string(process), login.birth});
  try {
    os::replace_file(file_, text);
    trouble_.clear();
    if (by_hand) syncer_.post([file = file_] { sync_with_directory(file); });
  } catch (const Error& error) {
    trouble_ = error.what();
    log::warning("{}", trouble_);
  }
}

}  // namespace sublet::hostd
