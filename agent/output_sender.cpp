#include "agent/output_sender.hpp"

#include <fcntl.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "common/delivery/protocol.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "common/wire/client.hpp"

namespace sublet::agent {
namespace {

using namespace std::chrono_literals;

// The job holds its CPUs meanwhile.
constexpr auto patience_for_submit_host = 2min;

// Returns the answer. Waits for the server however long it is away: the job's end
// could not be reported anyway.
std::string send_piece(wire::Client& client, const pb::Request& request) {
  std::optional<std::chrono::milliseconds> deadline;
  for (auto pause = 10ms;; pause = std::min(2 * pause, 2000ms)) {
    try {
      return client.call(request).text();
    } catch (const wire::Unreachable&) {
      deadline.reset();
    } catch (const Error& error) {
      if (!deadline) deadline = os::uptime() + patience_for_submit_host;
      if (error.fault() != Fault::host_down || os::uptime() > *deadline) throw;
    }
    std::this_thread::sleep_for(pause);
  }
}

void send_file(wire::Client& client, const os::Path& path, bool is_error, bool is_stand_in) {
  const os::Fd file(::open(path.c_str(), O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  if (!file && errno == ENOENT) return;  // the job has removed it
  if (!file || ::fstat(file.get(), &status) != 0) os::fail_errno("it cannot be read");
  if (!S_ISREG(status.st_mode) || (!is_stand_in && is_on_network(file.get()))) return;

  pb::Request request;
  pb::OutputPiece& piece = *request.mutable_output();
  piece.set_is_error(is_error);
  piece.set_size(status.st_size);
  piece.set_digest(delivery::digest_of(status));
  for (std::string answer; (answer = send_piece(client, request)) != delivery::complete;) {
    if (answer == delivery::kept && is_stand_in) fail("-k found no home there");
    if (answer == delivery::kept) return;
    piece.set_offset(piece.offset() + piece.bytes().size());
    std::string& bytes = *piece.mutable_bytes();
    bytes.resize(std::min(delivery::largest_piece, piece.size() - piece.offset()));
    const ssize_t count =
        ::pread(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(piece.offset()));
    if (count <= 0) fail("it cannot be read to its end");
    bytes.resize(count);
  }
  if (is_stand_in) ::unlink(path.c_str());
}

}  // namespace

bool is_on_network(int file) {
  constexpr auto kinds = std::to_array<std::uint32_t>(
      {0x6969, 0x0bd00bd0, 0x47504653, 0x19830326, 0x00c36400, 0x5346414f, 0x6b414653, 0xfe534d42});
  struct statfs system{};
  return ::fstatfs(file, &system) == 0 &&
         std::ranges::count(kinds, static_cast<std::uint32_t>(system.f_type)) > 0;
}

std::vector<std::string> send_output(const pb::Program& program, const JobFiles& files) {
  wire::Client client{os::ClusterDir(files.directory())};
  std::vector<std::string> failures;
  for (const bool is_error : {false, true}) {
    if (is_error && program.error_path() == program.output_path()) break;
    const bool is_stand_in = ::access(files.stand_in_for(is_error).c_str(), F_OK) == 0;
    const os::Path path = is_stand_in
                              ? files.stand_in_for(is_error)
                              : os::Path(is_error ? program.error_path() : program.output_path());
    try {
      send_file(client, path, is_error, is_stand_in);
    } catch (const Error& error) {
      failures.push_back(fmt::format("{} stays in {}:{} ({})", is_error ? "stderr" : "stdout",
                                     os::host_name(), path.string(), error.what()));
    }
  }
  return failures;
}

}  // namespace sublet::agent
