#include "common/wire/client.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <utility>

#include "common/os/socket.hpp"
#include "common/wire/login.pb.h"
#include "common/wire/versions.hpp"

namespace sublet::wire {
namespace {

// No other request is worth the risk of handing over a ticket.
bool starts_jobs(const pb::Request& request) {
  return request.has_submit() ||
         (request.has_change_job() && request.change_job().verb() == pb::ChangeJob::RELEASE);
}

// Root and the server's own user are managers only by the socket.
bool releases_as_manager(const os::ClusterDir& dir, const pb::Request& request) {
  struct stat socket{};
  return request.has_change_job() && ::stat(dir.server_socket().c_str(), &socket) == 0 &&
         (::geteuid() == 0 || ::geteuid() == socket.st_uid);
}

}  // namespace

pb::Reply Client::call(pb::Request request) {
  if (request.has_status() || request.manage().kind() == pb::Manage::NODE) request.set_cursor("");
  ask(request);
  pb::Reply whole = await_reply();
  while (!whole.cursor().empty()) {
    request.set_cursor(std::exchange(*whole.mutable_cursor(), ""));
    ask(request);
    whole.MergeFrom(await_reply());
  }
  return whole;
}

void Client::ask(pb::Request& request) {
  request.set_version(protocol_needed(request));
  if (request.ByteSizeLong() > largest_message) {
    fail(Fault::bad_request, "the request is larger than {}", format_size(largest_message));
  }
  if (is_reply_due_) disconnect();
  if (!socket_) connect(request);
  is_reply_due_ = true;
  const std::string framed = frame(request.SerializeAsString());
  for (std::string_view rest = framed; !rest.empty();) {
    const ssize_t count = os::send_with_descriptors(socket_.get(), rest, {});
    if (count < 0 && errno != EINTR) break;  // the server may have said why
    if (count > 0) rest.remove_prefix(count);
  }
}

pb::Reply Client::await_reply() {
  is_reply_due_ = false;
  const std::optional<std::string> bytes = receive();
  if (!bytes) {
    disconnect();
    throw Unreachable(
        fmt::format("the server of {} went away before it replied", dir_.path().string()));
  }
  pb::Reply reply;
  if (!reply.ParseFromString(*bytes)) fail("the server's reply cannot be read");
  // The first servers say no more than that.
  if (reply.error().starts_with("this server speaks protocol 1, not"))
    fail(Fault::bad_request, "the server is too old for that request; upgrade it first");
  if (reply.fault() != 0) throw Error(static_cast<Fault>(reply.fault()), reply.error());
  return reply;
}

void Client::connect(const pb::Request& first) {
  // A ticket travels only by the network, also on the server's own machine.
  const bool forwards_ticket = starts_jobs(first);
  if (forwards_ticket && may_take_kerberos(dir_) && !releases_as_manager(dir_, first) &&
      connect_by_network(true)) {
    return;
  }
  socket_ = os::try_connect(dir_.server_socket());
  if (socket_) return;
  const int cause = errno;
  if ((dir_.has_joined() || has_standby(dir_)) && connect_by_network(forwards_ticket)) return;
  throw Unreachable(fmt::format(
      "cannot connect to server {} (errno={}) {}; {}", dir_.path().string(), cause,
      std::strerror(cause),
      cause == EACCES ? "you must be able to enter that directory"
                      : "start it with `sublet up`, or set SUBLET_DIR to a running cluster"));
}

bool Client::connect_by_network(bool forwards_ticket) {
  relay_ = std::make_unique<Relay>(dir_, forwards_ticket, socket_);
  const std::optional<std::string> bytes = receive();
  pb::Opening opening;
  const bool has_spoken = bytes && opening.ParseFromString(*bytes);
  if (has_spoken && opening.outcome() == pb::Opening::ADMITTED) return true;
  disconnect();
  if (!has_spoken) fail("sublet-remote ended before it had reached the server");
  if (opening.outcome() == pb::Opening::NO_TICKET) return false;
  if (opening.outcome() == pb::Opening::UNREACHABLE) throw Unreachable(opening.why());
  throw Error(opening.outcome() == pb::Opening::REFUSED ? Fault::unauthorized : Fault::other,
              opening.why());
}

void Client::disconnect() {
  socket_ = {};
  relay_.reset();
  reader_ = FrameReader();
}

std::optional<std::string> Client::receive() {
  std::array<char, 64 * kibibyte> buffer;
  for (;;) {
    if (auto message = reader_.next()) return message;
    const ssize_t count = ::read(socket_.get(), buffer.data(), buffer.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return std::nullopt;
    reader_.feed({buffer.data(), static_cast<std::size_t>(count)});
  }
}

}  // namespace sublet::wire
