#include "tests/benchmarks/load/crowd.hpp"

#include <unistd.h>

#include <utility>

#include "common/model/duration.hpp"
#include "common/os/socket.hpp"
#include "common/wire/convert.hpp"
#include "common/wire/versions.hpp"

namespace sublet::load {
namespace {

constexpr int shapes_for_each_user = 10;
constexpr std::size_t most_at_once = 128;

pb::Request request_for(const std::string& queue, const std::string& nodes, Seconds walltime) {
  pb::Request request;
  request.set_version(wire::base_protocol);
  pb::Submit& submit = *request.mutable_submit();
  submit.set_script("#!/bin/sh\n./simulate\n");
  wire::append(*submit.mutable_environment(), "PBS_O_PATH", "/usr/local/bin:/usr/bin:/bin");
  pb::JobOptions& options = *submit.mutable_options();
  options.set_name("load");
  options.set_queue(queue);
  options.set_submit_directory("/var/tmp");
  wire::append(*options.mutable_resources(), "nodes", nodes);
  wire::append(*options.mutable_resources(), "walltime", format_duration(walltime));
  return request;
}

}  // namespace

Crowd::Crowd(wire::EventLoop& loop, os::ClusterDir dir, uid_t first_user, unsigned users,
             uid_t owner)
    : loop_(loop),
      dir_(std::move(dir)),
      random_(users),
      owner_{owner, {request_for("owner", "1:ppn=8", Seconds(3600))}} {
  for (uid_t uid = first_user; uid < first_user + users; ++uid) {
    User& user = users_.emplace_back(User{uid});
    for (int shape = 0; shape < shapes_for_each_user; ++shape)
      user.requests.push_back(random_request());
    idle_.push_back(&user);
  }
}

// Wide jobs are short, or the scheduler would serve only the narrow ones for as long as we look.
pb::Request Crowd::random_request() {
  const auto one_in = [this](unsigned count) { return random_() % count == 0; };
  const unsigned cpus = 1U << (random_() % 5);
  const std::uint64_t nodes = one_in(50) ? 2 + (random_() % 7) : 1;
  const std::uint64_t gigabytes = cpus * (1 + (random_() % 4));
  const char* const property = one_in(10) ? ":infiniband" : "";
  const char* const gpus = one_in(50) ? ":gpus=1" : "";
  const Seconds walltime((24 + (random_() % 72)) * 3600 / (nodes * cpus));
  pb::Request request =
      request_for("batch", fmt::format("{}:ppn={}{}{}", nodes, cpus, gpus, property), walltime);
  wire::append(*request.mutable_submit()->mutable_options()->mutable_resources(), "mem",
               fmt::format("{}gb", nodes * gigabytes));
  return request;
}

void Crowd::send(User& user) {
  if (!user.channel) {
    if (::seteuid(user.uid) != 0) os::fail_errno("cannot become user {}", user.uid);
    os::Fd socket = os::try_connect(dir_.server_socket());
    if (::seteuid(0) != 0 || !socket) os::fail_errno("cannot connect to the server");
    user.channel = std::make_unique<wire::Channel>(
        loop_, std::move(socket), wire::Framing::stream,
        wire::Channel::Handlers{[this, &user](const std::string& bytes) { on_reply(user, bytes); },
                                [&user] { user.channel.reset(); }});
  }
  pb::Request& request = user.requests[random_() % user.requests.size()];
  request.mutable_submit()->set_request_id(random_());
  user.channel->send(request);
}

void Crowd::on_reply(User& user, const std::string& bytes) {
  if (pb::Reply reply; !reply.ParseFromString(bytes) || reply.fault() != 0)
    fail("the server refuses a job: {}", reply.error());
  if (&user == &owner_) return;
  idle_.push_back(&user);
  go_on();
}

void Crowd::submit_while(std::function<bool()> wants_more, wire::Callback done) {
  wants_more_ = std::move(wants_more);
  done_ = std::move(done);
  go_on();
}

void Crowd::go_on() {
  for (; !idle_.empty() && users_.size() - idle_.size() < most_at_once && wants_more_();
       idle_.pop_front()) {
    ++submitted_;
    send(*idle_.front());
  }
  if (idle_.size() == users_.size()) std::exchange(done_, nullptr)();
}

void Crowd::submit_as_owner() { send(owner_); }

}  // namespace sublet::load
