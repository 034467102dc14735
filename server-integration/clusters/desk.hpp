#pragma once

#include <list>

#include "server-integration/batch/batch.hpp"
#include "server-integration/links/host_links.hpp"

namespace sublet::server {

// Takes the commands of `sublet cluster`, `network` and `volume`.
class ClusterDesk {
 public:
  struct Events {
    // Makes the change, and calls back once it is stored and its orders have left.
    std::function<void(const wire::Callback& change, wire::Callback then)> on_event;
    // Treats the request as if qsub had sent it.
    std::function<void(const Caller&, const pb::Request&, const Respond&)> submit;
  };

  ClusterDesk(wire::EventLoop& loop, Batch& batch, HostLinks& hosts, Events events)
      : loop_(loop), batch_(batch), hosts_(hosts), events_(std::move(events)), reviewing_(loop) {}

  // May throw the reason for a refusal.
  void on_request(const Caller& caller, const pb::ClusterCommand& command, const Respond& respond);
  // Call after each event.
  void review();

 private:
  struct Watcher {
    Watcher(wire::EventLoop& loop, Caller who, pb::ClusterCommand what, Respond how)
        : caller(std::move(who)),
          command(std::move(what)),
          respond(std::move(how)),
          patience(loop) {}

    Caller caller;
    pb::ClusterCommand command;
    Respond respond;
    wire::Timer patience;
  };

  void answer_watchers();
  void resize(const Caller& caller, const pb::ClusterCommand& command, const Respond& respond);
  void grant(const Caller& caller, const pb::ClusterCommand& command, const Respond& respond);
  void use_console(const Caller& caller, const pb::ClusterCommand& command, const Respond& respond);
  void delete_volume(const Caller& caller, const std::string& name, const Respond& respond);
  // Responds once the gateway has carried out the changes so far.
  void await_gateway(NetworkSerial serial, const Respond& respond);
  // For a change that takes keys away: it stands whether or not the gateway answers.
  void confirm(NetworkSerial serial, pb::Reply reply, const Respond& respond);

  wire::EventLoop& loop_;
  Batch& batch_;
  HostLinks& hosts_;
  Events events_;
  std::list<Watcher> watchers_;
  wire::Timer reviewing_;
};

}  // namespace sublet::server
