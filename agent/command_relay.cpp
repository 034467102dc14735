#include "agent/command_relay.hpp"

#include <unistd.h>

#include "common/os/cluster_dir.hpp"
#include "common/os/socket.hpp"
#include "common/wire/client.pb.h"

namespace sublet::agent {
namespace {

// The agent's descriptors and memory serve every job of the slot.
constexpr std::size_t most_commands = 64;
// A request has to fit into the messages that carry it, and must not crowd out the host's reports.
constexpr Bytes most_in_flight = wire::largest_message - mebibyte;

os::Fd listen_for(const pb::Account* account, const os::Path& directory) {
  const os::Path path = os::ClusterDir(directory).server_socket();
  if (account == nullptr) return os::listen_on(path, 0666);
  os::Fd socket = os::listen_on(path, 0600);
  if (::geteuid() == 0 && ::chown(path.c_str(), account->uid(), account->gid()) != 0)
    os::fail_errno("cannot hand over {}", path.string());
  return socket;
}

}  // namespace

CommandRelay::CommandRelay(wire::EventLoop& loop, const os::Path& directory,
                           const pb::Account* sole_account, Forward forward)
    : loop_(loop),
      forward_(std::move(forward)),
      listener_(loop, listen_for(sole_account, directory),
                [this](os::Fd socket) { accept(std::move(socket)); }) {}

void CommandRelay::accept(os::Fd socket) {
  if (commands_.size() >= most_commands) return;
  const std::uint64_t id = ++last_id_;
  try {
    commands_[id].asker = os::peer_user(socket.get());
    commands_[id].channel.emplace(
        loop_, std::move(socket), wire::Framing::stream,
        wire::Channel::Handlers{[this, id](const std::string& bytes) { on_request(id, bytes); },
                                [this, id] { on_close(id); }});
  } catch (const std::exception&) {
    commands_.erase(id);  // out of descriptors
  }
}

void CommandRelay::on_close(std::uint64_t id) {
  commands_.at(id).channel.reset();
  if (!commands_.at(id).in_flight) commands_.erase(id);
}

void CommandRelay::on_request(std::uint64_t id, const std::string& request) {
  Command& command = commands_.at(id);
  Bytes in_flight = request.size();
  for (const auto& [other_id, other] : commands_) in_flight += other.in_flight.value_or(0);
  if (command.in_flight || command.channel->backlog() > 0 || in_flight > most_in_flight ||
      !forward_(id, command.asker, request)) {
    return on_close(id);
  }
  command.in_flight = request.size();
}

void CommandRelay::answer(const pb::JobCall& reply) {
  const auto found = commands_.find(reply.id());
  if (found == commands_.end()) return;
  Command& command = found->second;
  command.in_flight.reset();
  if (pb::Reply message;
      command.channel && !reply.message().empty() && message.ParseFromString(reply.message())) {
    command.channel->send(message);
  } else {
    commands_.erase(found);
  }
}

void CommandRelay::hang_up() {
  std::erase_if(commands_,
                [](const auto& command) { return command.second.in_flight.has_value(); });
}

}  // namespace sublet::agent
