#pragma once

#include <sys/types.h>

#include <deque>
#include <random>

#include "common/os/cluster_dir.hpp"
#include "common/wire/channel.hpp"
#include "common/wire/client.pb.h"

namespace sublet::load {

// Users who submit, each on a connection of their own and under their own id, which takes root.
class Crowd {
 public:
  Crowd(wire::EventLoop& loop, os::ClusterDir dir, uid_t first_user, unsigned users, uid_t owner);

  // Keeps submitting, each job in one of its user's ten shapes, while `wants_more` says so.
  void submit_while(std::function<bool()> wants_more, wire::Callback done);
  void submit_as_owner();

  // Those on their way too.
  std::uint64_t submitted() const { return submitted_; }

 private:
  struct User {
    uid_t uid = 0;
    std::vector<pb::Request> requests;
    std::unique_ptr<wire::Channel> channel;
  };

  pb::Request random_request();
  void send(User& user);
  void on_reply(User& user, const std::string& bytes);
  void go_on();

  wire::EventLoop& loop_;
  os::ClusterDir dir_;
  std::mt19937_64 random_;
  std::deque<User> users_;
  std::deque<User*> idle_;
  User owner_;
  std::function<bool()> wants_more_;
  wire::Callback done_;
  std::uint64_t submitted_ = 0;
};

}  // namespace sublet::load
