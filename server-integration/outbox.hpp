#pragma once

#include <deque>

#include "server-integration/batch/batch.hpp"
#include "server-integration/links/clients.hpp"
#include "server-integration/store/committer.hpp"

namespace sublet::server {

// Keeps orders and replies back until the changes behind them are stored. While the store is full,
// it lets out what running jobs need and what depends on nothing, and refuses the rest.
class Outbox {
 public:
  struct Events {
    std::function<void(const HostOrder&)> send;
    // The store has become full, and these jobs have been refused; or it has room again.
    std::function<void(const std::set<JobNumber>& refused)> on_trouble;
  };

  Outbox(wire::EventLoop& loop, Store& store, const Batch& batch, Events events);

  // Sends the orders and then calls `then`, if there is one, as Committer::commit() would.
  void commit(Changes changes, std::vector<HostOrder> orders, wire::Callback then);
  // What to call, once its changes are stored, to send the reply. A full store may have answered it
  // by then.
  wire::Callback hold(pb::Reply reply, Respond respond, bool changes_nothing);

  // A sentence for users; empty unless the store is full.
  std::string trouble() const;

 private:
  // What waits for one commit.
  struct Parcel {
    std::vector<HostOrder> orders;
    std::vector<JobNumber> new_jobs;
    std::vector<std::pair<std::string, std::uint64_t>> leases;
  };
  struct HeldReply {
    pb::Reply reply;
    Respond respond;
    bool changes_nothing = false;
  };

  void on_trouble();
  void send_early(Parcel& parcel);
  void answer_early(const HeldReply& held) const;

  Store& store_;
  Events events_;
  std::deque<Parcel> parcels_;
  std::map<std::uint64_t, HeldReply> replies_;
  std::uint64_t last_reply_ = 0;
  std::set<JobNumber> refused_;  // which were on their way when the store became full
  std::map<std::string, std::uint64_t> stored_leases_;  // the longest that each host may be given
  Committer committer_;
};

}  // namespace sublet::server
