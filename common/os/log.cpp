#include "common/os/log.hpp"

#include <fcntl.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/stat.h>
#include <unistd.h>

#include <mutex>
#include <utility>

#include "common/model/text.hpp"
#include "common/os/descriptor.hpp"
#include "common/os/systemd.hpp"

namespace sublet::log {
namespace {

spdlog::logger make_logger() {
  spdlog::logger logger("sublet", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger.set_pattern("%Y-%m-%d %H:%M:%S.%f %l: %v");
  return logger;
}

class Rotation {
 public:
  void set(std::string file, std::size_t size) {
    const std::scoped_lock lock(mutex_);
    file_ = std::move(file);
    size_ = size;
  }

  void check() {
    const std::scoped_lock lock(mutex_);
    struct stat open{};
    struct stat named{};
    if (file_.empty() || ::fstat(STDERR_FILENO, &open) != 0 || std::cmp_less(open.st_size, size_) ||
        ::stat(file_.c_str(), &named) != 0 || named.st_dev != open.st_dev ||
        named.st_ino != open.st_ino)
      return;
    for (int age = older_files; age > 0; --age)
      ::rename((age == 1 ? file_ : older_file(file_, age - 1)).c_str(),
               older_file(file_, age).c_str());
    const os::Fd fresh(::open(file_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC,
                              open.st_mode & ACCESSPERMS));
    if (!fresh) {
      ::rename(older_file(file_, 1).c_str(), file_.c_str());
      return;
    }
    struct stat output{};
    if (::fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == open.st_dev &&
        output.st_ino == open.st_ino)
      ::dup2(fresh.get(), STDOUT_FILENO);
    ::dup2(fresh.get(), STDERR_FILENO);
  }

 private:
  std::mutex mutex_;
  std::string file_;
  std::size_t size_ = 0;
};

Rotation& rotation() {
  static Rotation only;
  return only;
}

}  // namespace

void rotate(std::string file, std::size_t size) {
  if (os::open_journal()) {
    const os::Fd log(
        ::open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (log && ::dup2(log.get(), STDOUT_FILENO) >= 0) ::dup2(STDOUT_FILENO, STDERR_FILENO);
  }
  rotation().set(std::move(file), size);
}

void write(Level level, std::string_view line) {
  rotation().check();
  static spdlog::logger logger = make_logger();
  const std::string text = printable(line);
  logger.log(level == Level::info ? spdlog::level::info : spdlog::level::warn,
             spdlog::string_view_t(text));
  os::tell_journal(level == Level::warning, text);
}

}  // namespace sublet::log
