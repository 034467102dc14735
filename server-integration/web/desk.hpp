#pragma once

#include "common/os/worker.hpp"
#include "server-integration/gate/refusal_log.hpp"
#include "server-integration/links/clients.hpp"
#include "server-integration/web/chronicle.hpp"
#include "server-integration/web/tokens.hpp"
#include "server-integration/web/web_process.hpp"

namespace sublet::server {

// Keeps sublet-web running, and answers it. Each of its calls shows a user's token or ticket, and
// gets what that user's commands would.
class WebDesk {
 public:
  struct Events {
    std::function<void(const Caller&, const pb::Request&, const Respond&)> on_request;
    std::function<std::string()> trouble;  // with the store
    std::function<std::string(const std::string& address)> name_at;
  };

  WebDesk(wire::EventLoop& loop, os::ClusterDir dir, const Batch& batch, Notebook& notebook,
          accounts::Directory& directory, Events events);

  // Reads web.toml again. If that cannot be served, whatever was served before still is.
  void reload(const Respond& respond);
  pb::Reply on_token_command(const pb::TokenCommand& command, const Caller& caller);

  // Call for each commit: the first before the notebook's changes are taken, and the second with
  // its result once the commit is on disk.
  std::vector<pb::Takeback> record(const Effects& effects) {
    return takebacks_.record(effects.job_events);
  }
  void announce(const Effects& effects, const std::vector<pb::Takeback>& takebacks);

 private:
  using Answer = std::function<void(pb::WebAnswer)>;

  struct Service {
    config::WebConfig config;
    os::Fd listener;
    std::unique_ptr<WebProcess> process;
  };

  void start_next();
  void finish_reload(const std::string& error);
  void on_end(const Service* service, const std::string& why);
  void nudge();

  void enqueue(pb::WebCall call);
  void take_next_call();
  void negotiate(const pb::WebCall& call, const Answer& answer);
  void authenticate(const pb::WebCall& call, const Answer& answer);
  void serve(const pb::WebCall& call, const Tokens::Bearer& bearer, const Answer& answer);
  pb::WebUser describe(const Tokens::Bearer& bearer) const;

  wire::EventLoop& loop_;
  os::ClusterDir dir_;
  const Batch& batch_;
  accounts::Directory& directory_;
  Events events_;
  Tokens tokens_;
  Takebacks takebacks_;
  Chronicle chronicle_;
  RefusalLog refusals_;

  std::unique_ptr<Service> present_;
  std::unique_ptr<Service> next_;  // until it is ready
  std::vector<Respond> reloads_;
  std::string last_error_;
  Seconds pause_{};  // before the next try
  wire::Timer retry_;
  // The sublet-web of a server that has crashed keeps the port for a moment.
  std::chrono::steady_clock::time_point predecessor_gone_by_ =
      std::chrono::steady_clock::now() + Seconds(3);
  wire::Timer pause_between_nudges_;
  bool is_nudge_due_ = false;
  std::deque<std::pair<pb::WebCall, Answer>> calls_;
  wire::Lifetime lifetime_;
  std::unique_ptr<os::Worker> kerberos_;
};

}  // namespace sublet::server
