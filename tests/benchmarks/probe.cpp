// bench-probe: the small loads of the benchmarks, and the least that any batch system must do.
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <climits>
#include <csignal>
#include <span>

#include "common/model/size.hpp"
#include "common/model/text.hpp"
#include "common/os/socket.hpp"

namespace sublet {
namespace {

// For each client: one synced write, into a block that exists, and then the script that it names.
[[noreturn]] void serve(const os::Path& socket, const os::Path& record) {
  const os::Fd file = os::open_file(record, O_WRONLY | O_CREAT);
  const os::Fd listener = os::listen_on(socket, 0666);
  std::ignore = std::signal(SIGCHLD, SIG_IGN);
  for (;;) {
    const os::Fd client(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    std::array<char, PATH_MAX> script{};
    const std::array<char*, 2> arguments{script.data()};
    if (::read(client.get(), script.data(), script.size() - 1) <= 0 ||
        ::pwrite(file.get(), script.data(), script.size(), 0) < 0 || ::fdatasync(file.get()) != 0 ||
        ::posix_spawn(nullptr, script.data(), nullptr, nullptr, arguments.data(), environ) != 0)
      os::fail_errno("cannot start a script");
  }
}

void ask(const os::Path& socket, std::string_view script) {
  const os::Fd server = os::try_connect(socket);
  if (!server || !os::write_all(server.get(), script)) os::fail_errno("cannot reach the server");
  os::read_all(server.get());
}

void touch(Bytes size) {
  void* const memory =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) os::fail_errno("cannot get {}", format_size(size));
  const std::span bytes(static_cast<volatile char*>(memory), size);
  for (Bytes offset = 0; offset < size; offset += 4 * kibibyte) bytes[offset] = 1;
}

// Each step needs the one before, so that none can be left out.
void spin(std::uint64_t millions) {
  volatile std::uint64_t state = 1;
  for (std::uint64_t step = 0; step < millions * 1'000'000; ++step) state = (state * 5) + 1;
}

void run(const std::vector<std::string>& words) {
  const std::string& verb = words.at(1);
  if (verb == "serve") serve(words.at(2), words.at(3));
  if (verb == "ask") return ask(words.at(2), words.at(3));
  const std::uint64_t amount = parse_unsigned(words.at(2)).value();
  const auto start = std::chrono::steady_clock::now();
  verb == "spin" ? spin(amount) : touch(amount * mebibyte);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  os::write_all(STDOUT_FILENO, fmt::format("{}\n", seconds.count()));
  while (verb == "hold") spin(1);
}

}  // namespace
}  // namespace sublet

int main(int argc, char** argv) try {
  sublet::run({argv, argv + argc});
} catch (const std::exception& error) {
  sublet::os::write_all(STDERR_FILENO,
                        std::string(error.what()) +
                            "\nusage: bench-probe serve SOCKET FILE | ask SOCKET SCRIPT | "
                            "touch MB | hold MB | spin MILLIONS\n");
  return 1;
}
