#include "tasks/link.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "common/os/machine.hpp"
#include "common/os/process.hpp"
#include "common/os/tcp.hpp"

namespace sublet::tasks {
namespace {

using namespace std::chrono_literals;

constexpr Milliseconds longest_preemption = std::chrono::days(20);  // about all that TCP can count

// A job with one node has no task server. Tasks still need a parent that ends them if we are
// killed.
os::Fd start_private_server() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    os::fail_errno("cannot make a socket");
  }
  os::Fd ours(ends[0]);
  const os::Fd theirs(ends[1]);
  os::spawn_detached({.arguments = {os::sibling_program("sublet-tasks"), "private", "3"},
                      .descriptors = {-1, -1, -1, theirs.get()}});
  return ours;
}

}  // namespace

void outlast_preemption(int socket) {
  const auto milliseconds = static_cast<int>(longest_preemption.count());
  ::setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds);
}

Link::Link(wire::EventLoop& loop, const Job& job, pb::TaskOrder order, Listener listener)
    : loop_(loop),
      job_(job),
      index_(job.node_of(order.slots(0))),
      node_(job.node(index_)),
      listener_(std::move(listener)),
      unfinished_(order.slots().begin(), order.slots().end()),
      next_try_(loop),
      deadline_(loop) {
  *waiting_.emplace_back().mutable_order() = std::move(order);
  next_try_.start(0s, [this] { dial(); });
  deadline_.start(job.patience_seconds(), [this] {
    give_up(fmt::format(
        "{} did not answer within {} s{}; the job's nodes must reach each other on all TCP ports",
        place(), job_.patience_seconds(), last_cause_));
  });
}

void Link::give_input(std::string text) {
  pb::ToTaskServer message;
  message.set_input(std::move(text));
  send_in_turn(std::move(message));
}

void Link::signal(int number) {
  pb::ToTaskServer message;
  message.set_signal(number);
  send_in_turn(std::move(message));
}

void Link::send_in_turn(pb::ToTaskServer message) {
  if (!waiting_.empty()) return waiting_.push_back(std::move(message));
  if (channel_) channel_->send(message);
}

void Link::output_taken(std::size_t count) {
  pb::ToTaskServer message;
  message.set_output_taken(count);
  if (channel_) channel_->send(message);
}

void Link::dial() try {
  if (job_.node_count() == 1) {
    return use(std::make_unique<wire::Channel>(loop_, start_private_server(), wire::Framing::stream,
                                               wire::Channel::Handlers{}));
  }
  if (!os::is_numeric_address(node_.ip())) fail("its host has reported no address for it");
  socket_ = os::start_connecting(node_.ip(), static_cast<std::uint16_t>(node_.port()));
  if (!socket_) return try_again(std::strerror(errno));
  connecting_.emplace(loop_, socket_.get(), wire::Watch::For::writing, [this] { connected(); });
} catch (const std::exception& error) {
  give_up(fmt::format("cannot call {}: {}", place(), error.what()));
}

void Link::connected() try {
  connecting_.reset();
  const int cause = os::connection_error(socket_.get());
  if (cause == ECONNREFUSED) {
    return give_up(fmt::format(
        "{} refused the connection from {}: its task server has ended, or a firewall is in the way",
        place(), job_.node(job_.own_node()).name()));
  }
  if (cause != 0) return try_again(std::strerror(cause));
  outlast_preemption(socket_.get());
  // The key is named for the node that is meant, so that no other can answer in its place.
  const auto context = tls::Context::shared_key_client(std::to_string(index_), job_.secret());
  handshake_.emplace(
      loop_, std::move(socket_), context, longest_preemption,
      [this](tls::Link link) { link.channel ? use(std::move(link.channel)) : closed(); });
} catch (const std::exception& error) {
  give_up(fmt::format("cannot call {}: {}", place(), error.what()));
}

// A paused virtual machine answers nothing, and the kernel's own timers run on during a preemption.
void Link::try_again(const std::string& cause) {
  last_cause_ = " (" + cause + ")";
  next_try_.start(100ms, [this] { dial(); });
}

void Link::use(std::unique_ptr<wire::Channel> channel) {
  channel_ = std::move(channel);
  channel_->set_handlers(
      {[this](const std::string& message) { receive(message); }, [this] { closed(); }});
}

void Link::receive(const std::string& message) {
  pb::FromTaskServer report;
  if (!report.ParseFromString(message)) return give_up(place() + " sent what cannot be read");
  if (report.has_ready()) {
    deadline_.cancel();
    for (const pb::ToTaskServer& waiting : std::exchange(waiting_, {})) channel_->send(waiting);
    return;
  }
  if (report.has_ended() && unfinished_.erase(report.ended().slot()) == 0) return;
  if (unfinished_.empty()) channel_.reset();
  listener_(std::move(report));
}

void Link::closed() {
  channel_.reset();
  if (waiting_.empty() || job_.node_count() == 1)
    return give_up("lost the connection to " + place());
  // A server that is crowded by strangers drops callers before it knows who they are.
  if (++rejections_ < 5) return try_again("it closed the connection");
  give_up(place() +
          " does not accept this job's secret; its task server has ended, or the address is "
          "another machine's");
}

void Link::give_up(const std::string& failure) {
  next_try_.cancel();
  deadline_.cancel();
  connecting_.reset();
  handshake_.reset();
  channel_.reset();
  // The node that is at fault comes first, and then those behind it.
  while (!unfinished_.empty()) {
    const auto at_fault = unfinished_.lower_bound(job_.first_slot(index_));
    const auto next = at_fault == unfinished_.end() ? unfinished_.begin() : at_fault;
    pb::FromTaskServer report;
    report.mutable_ended()->set_slot(unfinished_.extract(next).value());
    report.mutable_ended()->set_failure(failure);
    listener_(std::move(report));
  }
}

std::string Link::place() const {
  if (job_.node_count() == 1) return "node " + node_.name();
  return fmt::format("node {} ({} port {})", node_.name(), node_.ip(), node_.port());
}

}  // namespace sublet::tasks
