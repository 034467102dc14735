#pragma once

#include <set>

#include "common/tls/handshake.hpp"
#include "tasks/deadline.hpp"
#include "tasks/job.hpp"

namespace sublet::tasks {

// How many bytes of output, or of input, may be on their way on one link.
constexpr std::size_t window = 256 * kibibyte;

// Keeps TCP from giving up on a peer that answers nothing, as a preempted virtual machine does for
// hours. A node that is really lost is the batch server's business.
void outlast_preemption(int socket);

// Carries an order to the node of its first slot. Whatever happens, every slot of the order is
// reported as ended, once, and never from within the constructor.
class Link {
 public:
  // It must not destroy the link.
  using Listener = std::function<void(pb::FromTaskServer)>;

  Link(wire::EventLoop& loop, const Job& job, pb::TaskOrder order, Listener listener);

  // Until the order has gone out, input and signals wait here.
  void give_input(std::string text);
  void signal(int number);
  void output_taken(std::size_t count);

  const std::set<unsigned>& unfinished() const { return unfinished_; }

 private:
  void send_in_turn(pb::ToTaskServer message);
  void dial();
  void connected();
  void try_again(const std::string& cause);
  void use(std::unique_ptr<wire::Channel> channel);
  void receive(const std::string& message);
  void closed();
  void give_up(const std::string& failure);
  std::string place() const;

  wire::EventLoop& loop_;
  const Job& job_;
  unsigned index_;
  const pb::Roster::Node& node_;
  Listener listener_;
  std::set<unsigned> unfinished_;
  std::vector<pb::ToTaskServer> waiting_;  // for the node to be ready; the order comes first
  os::Fd socket_;
  std::optional<wire::Watch> connecting_;
  std::optional<tls::Handshake> handshake_;
  std::unique_ptr<wire::Channel> channel_;
  unsigned rejections_ = 0;
  std::string last_cause_;
  wire::Timer next_try_;
  Deadline deadline_;
};

}  // namespace sublet::tasks
