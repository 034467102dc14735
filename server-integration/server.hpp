#pragma once

#include "common/delivery/output_writer.hpp"
#include "common/os/script.hpp"
#include "common/wire/errand.hpp"
#include "server-integration/batch/batch.hpp"
#include "server-integration/batch/reboots.hpp"
#include "server-integration/clusters/desk.hpp"
#include "server-integration/forecaster.hpp"
#include "server-integration/gate/gate.hpp"
#include "server-integration/images/desk.hpp"
#include "server-integration/links/host_links.hpp"
#include "server-integration/links/request_lanes.hpp"
#include "server-integration/outbox.hpp"
#include "server-integration/pacer.hpp"
#include "server-integration/relays/desk.hpp"
#include "server-integration/site/accounting.hpp"
#include "server-integration/site/event_hooks.hpp"
#include "server-integration/site/mail.hpp"
#include "server-integration/site/submit_hook.hpp"
#include "server-integration/sources/sources.hpp"
#include "server-integration/store/kept_files.hpp"
#include "server-integration/terminals.hpp"
#include "server-integration/web/desk.hpp"

namespace sublet::server {

// The I/O around the job life cycle: connections, the store and the clock. No order and no reply
// leaves before the changes made up to that moment are on disk.
class Server {
 public:
  Server(wire::EventLoop& loop, const os::ClusterDir& dir, Store& store);

  void reload_web() {
    web_.reload([](const pb::Reply&) {});
  }

 private:
  Server(wire::EventLoop& loop, const os::ClusterDir& dir, Store& store, StoredCluster stored);

  void advance();
  // Runs one event at the present time, and commits what it changed.
  void on_event(const wire::Callback& event, wire::Callback then = {});
  // The events within that need no `then` share one commit.
  void in_one_commit(const wire::Callback& events);
  // Sends the orders and calls `then` once the changes so far are on disk.
  void commit(wire::Callback then = {}, scheduler::Effort effort = scheduler::Effort::owners);
  bool start_some_jobs(wire::Callback on_stored);
  void on_store_trouble(const std::set<JobNumber>& refused);
  // The next commit takes along what has changed in the server's small files.
  void stir_files();
  void send_reboot(const Reboots::Order& order);
  void run_probe(const ProbeOrder& order);
  void take_probe(const os::ScriptResult& result);
  void send(const HostOrder& order);
  void send_plan(NetworkSerial serial, const std::string& host);
  void send_ticket(const Job& job, int index);
  void fail_start_soon(RunId run, const std::string& host, const std::string& why);
  void send_tickets(const HostState& host, const std::string& principal);
  HostLinks::Events host_events();
  SourceServices source_services(const os::ClusterDir& dir);
  void open_gate(const os::ClusterDir& dir);

  // Requests, in server_requests.cpp.
  void on_request(const Caller& caller, const pb::Request& request, const Respond& respond);
  void take_turn(const Caller& caller, const pb::Request& request, const Respond& respond);
  void require_room(const Caller& caller, const pb::Request& request) const;
  void call_host(const std::string& host, const pb::ToHost::Call& call, const Respond& respond);
  void carry_out(const Caller& caller, const pb::Request& request, const Respond& respond);
  void submit_for(const Caller& proxy, pb::Request request, const Respond& respond);
  void shut_down(const Caller& caller, const Respond& respond);
  void take_job(const Caller& caller, const pb::Request& request, const Respond& respond);
  pb::Reply submit(Caller caller, const pb::Request& request);
  void run_qmgr(const Caller& caller, const pb::Request& request, const Respond& respond);
  void command_host(const Caller& caller, pb::HostCommand command, const Respond& respond);
  std::string invite(const Caller& caller, const pb::Invitation& invitation);

  // In server_job_calls.cpp.
  void on_job_call(const std::string& host, const pb::JobCall& call);
  pb::Reply answer_inside(const Caller& caller, const pb::Request& request);
  void deliver(const Job& job, pb::OutputPiece piece, const Respond& respond);

  wire::EventLoop& loop_;
  Store& store_;
  std::optional<KeptFiles> files_;  // in a shared store
  Notebook notebook_;
  Batch batch_;
  Reboots reboots_;
  Outbox outbox_;
  RequestLanes lanes_;
  wire::Timer deadline_;
  Pacer pacer_;
  bool gathers_events_ = false;
  wire::Timer file_check_;
  wire::Errand probe_;
  Turns program_checks_;
  accounts::Directory directory_;
  delivery::OutputWriter output_;
  HostLinks hosts_;
  RelayDesk relays_;
  Clients clients_;
  TicketKeeper tickets_;
  ImageDesk images_;
  ClusterDesk clusters_;
  Forecaster forecaster_;
  Accounting accounting_;
  EventHooks event_hooks_;
  SubmitHook submit_hook_;
  Mail mail_;
  Terminals terminals_;
  WebDesk web_;
  Sources sources_;
  std::map<RunId, Bytes> job_calls_;  // what those weigh that are not yet answered
  std::optional<Gate> gate_;          // only after `sublet server init`
};

}  // namespace sublet::server
