// The requests that need more than the job life cycle: a host, the gate, a ticket or a hook.
#include "common/model/text.hpp"
#include "common/os/log.hpp"
#include "common/wire/versions.hpp"
#include "server-integration/batch/manage.hpp"
#include "server-integration/replies.hpp"
#include "server-integration/requests.hpp"
#include "server-integration/server.hpp"
#include "server-integration/site/launcher.hpp"

namespace sublet::server {
namespace {

Seconds walltime_in(const pb::JobOptions& options) {
  ResourceList resources;
  for (const pb::Variable& wish : options.resources()) {
    auto [name, value] = plausible_resource(wish.name(), wish.value());
    resources[name] = std::move(value);
  }
  return Seconds(requested_amount(resources, "walltime").value_or(0));
}

// Blocks. Empty if all of the programs can be trusted.
std::string find_fault(const std::map<std::string, std::string>& programs,
                       const std::stop_token& stop) {
  for (const auto& [attribute, program] : programs) {
    pb::HookOrder order;
    order.add_arguments(program);
    order.set_check_only(true);
    if (const std::string fault = launch(order, stop).failure; !fault.empty())
      return fmt::format("{}: {}", attribute, fault);
  }
  return "";
}

}  // namespace

// The server's own user must be able to raise the limit.
void Server::on_request(const Caller& caller, const pb::Request& request, const Respond& respond) {
  const bool is_own = caller.from == Caller::From::here && caller.inside == 0 &&
                      caller.uid == batch_.settings().starter;
  lanes_.add(caller, request, respond,
             is_own ? 0 : batch_.settings().server.number("max_request_rate"));
}

void Server::take_turn(const Caller& caller, const pb::Request& request, const Respond& respond) {
  const Respond when_stored = [this, respond,
                               only_reads = changes_nothing(request)](pb::Reply reply) {
    commit(outbox_.hold(std::move(reply), respond, only_reads));
  };
  advance();
  refuse_on_error(caller, when_stored, [&] {
    if (caller.inside == 0) return carry_out(caller, request, when_stored);
    if (request.has_terminal())
      return terminals_.from_user(caller, request.terminal(), when_stored);
    when_stored(answer_inside(caller, request));
  });
}

// A qsub that only repeats itself has its job already.
void Server::require_room(const Caller& caller, const pb::Request& request) const {
  const std::string trouble = outbox_.trouble();
  if (trouble.empty() || changes_nothing(request)) return;
  if (!request.has_submit() || !batch_.knows_request(caller.uid, request.submit().request_id()))
    fail(Fault::no_room, "{}", trouble);
}

// After the orders so far, unless those wait for room in the store.
void Server::call_host(const std::string& host, const pb::ToHost::Call& call,
                       const Respond& respond) {
  if (!outbox_.trouble().empty()) return hosts_.call(host, call, respond);
  commit([this, host, call, respond] { hosts_.call(host, call, respond); });
}

void Server::carry_out(const Caller& caller, const pb::Request& request, const Respond& respond) {
  if (request.version() < wire::base_protocol || request.version() > wire::latest_protocol) {
    fail(Fault::bad_request, "this server speaks protocols {} to {}, not {}; upgrade it first",
         wire::base_protocol, wire::latest_protocol, request.version());
  }
  if (request.has_host_hello())
    fail(Fault::unauthorized, "a host daemon must run as the server's own user");
  check_admitted(batch_.settings(), caller);
  require_room(caller, request);
  if (request.has_terminal()) return terminals_.from_user(caller, request.terminal(), respond);
  if (request.has_shut_down()) return shut_down(caller, respond);
  if (!(request.has_submit() ? request.submit() : request.dry_run()).options().proxy_for().empty())
    return submit_for(caller, request, respond);
  if (request.has_submit() || request.has_dry_run())
    return submit_hook_.on_request(caller, request, respond);
  if (request.has_why()) {
    return forecaster_.explain(caller, request, [this, respond](pb::Reply reply) {
      if (reply.has_explanation()) sources_.federation().explain(*reply.mutable_explanation());
      respond(std::move(reply));
    });
  }
  if (request.has_source_command())
    return respond(sources_.on_request(caller, request.source_command()));
  if (request.has_usage()) return accounting_.report(caller, request.usage(), respond);
  if (request.has_image_command())
    return images_.on_request(caller, request.image_command(), respond);
  if (request.has_cluster_command())
    return clusters_.on_request(caller, request.cluster_command(), respond);
  if (request.has_host_command()) return command_host(caller, request.host_command(), respond);
  if (request.has_invitation()) return respond(with_text(invite(caller, request.invitation())));
  if (request.has_manage()) return run_qmgr(caller, request, respond);
  if (request.has_relay_command())
    return respond(relays_.on_request(request.relay_command(), caller));
  if (request.has_token_command())
    return respond(web_.on_token_command(request.token_command(), caller));
  if (request.has_reload_web() && !is_manager(batch_.settings(), caller))
    fail(Fault::unauthorized, "only a manager may turn the web page on or off");
  if (request.has_reload_web()) return web_.reload(respond);
  if (request.has_reboot()) return respond(reboots_.on_request(request.reboot(), caller));
  if (!request.has_slot_command()) {
    pb::Reply reply = answer(request, caller, batch_, store_);
    if (reply.has_status()) reply.mutable_status()->set_trouble(outbox_.trouble());
    return respond(std::move(reply));
  }
  authorise(batch_, request.slot_command(), caller);
  pb::ToHost::Call call;
  *call.mutable_command() = request.slot_command();
  call_host(batch_.find_node(call.command().slot()).host.name(), call, respond);
}

// From here on it is that user's request, without the proxy's ticket.
void Server::submit_for(const Caller& proxy, pb::Request request, const Respond& respond) {
  pb::Submit& submission =
      request.has_submit() ? *request.mutable_submit() : *request.mutable_dry_run();
  const std::string name = std::exchange(*submission.mutable_options()->mutable_proxy_for(), "");
  if (name == proxy.name) return carry_out(proxy, request, respond);
  check_proxy(batch_.settings(), proxy, {});
  directory_.look_up(
      name, [=, this](const std::optional<pb::Account>& account, const std::string& trouble) {
        advance();
        refuse_on_error(proxy, respond, [&] {
          if (!account)
            fail(Fault::bad_user, "{}",
                 trouble.empty() ? "there is no user " + printable(name) : trouble);
          Caller user{.from = proxy.from, .host = proxy.host, .proxy = proxy.name};
          fill_in(user, *account);
          check_proxy(batch_.settings(), proxy, user);
          log::info("{} submits for {}", proxy.describe(), printable(user.name));
          carry_out(user, request, respond);
        });
      });
}

void Server::shut_down(const Caller& caller, const Respond& respond) {
  if (!is_operator(batch_.settings(), caller))
    fail(Fault::unauthorized, "only an operator or a manager may stop the server");
  log::warning("stopped by {}", caller.describe());
  respond({});
  const auto stop = [this] { loop_.post([this] { loop_.stop(); }); };
  outbox_.trouble().empty() ? commit(stop) : stop();
}

// After the submit hook, if there is one.
void Server::take_job(const Caller& caller, const pb::Request& request, const Respond& respond) {
  refuse_on_error(caller, respond, [&] {
    if (request.has_dry_run()) return forecaster_.explain(caller, request, respond);
    require_room(caller, request);
    if (caller.visit == 0) return respond(submit(caller, request));
    accounting_.note_groups(caller);
    respond(sources_.federation().arrivals().admit(caller, request.submit()));
  });
}

pb::Reply Server::submit(Caller caller, const pb::Request& request) {
  const std::string& principal = caller.principal;
  caller.has_ticket = !principal.empty() && tickets_.valid_cache(principal);
  pb::Reply reply = answer(request, caller, batch_, store_);
  accounting_.note_groups(caller);
  if (const auto warning = mail_.warning_for(request.submit().options()))
    reply.add_warnings(*warning);
  if (principal.empty()) return reply;
  for (const std::string& warning :
       tickets_.warnings_for(principal, walltime_in(request.submit().options())))
    reply.add_warnings(warning);
  return reply;
}

// A program is checked when it is set too, so that the manager hears of a fault at once.
void Server::run_qmgr(const Caller& caller, const pb::Request& request, const Respond& respond) {
  const pb::Manage& command = request.manage();
  const auto programs = programs_set_by(batch_, command, caller);
  if (programs.empty()) {
    pb::Reply reply = answer(request, caller, batch_, store_);
    if (command.kind() == pb::Manage::SERVER && reply.objects().objects_size() > 0)
      event_hooks_.show(*reply.mutable_objects()->mutable_objects(0));
    return respond(std::move(reply));
  }
  const auto checked = [this, caller, command, respond](const std::optional<std::string>& fault) {
    advance();
    refuse_on_error(caller, respond, [&] {
      if (fault != "")
        fail(Fault::bad_value, "{}", fault.value_or("the program cannot be checked now"));
      pb::Reply reply;
      for (const std::string& warning : manage(batch_, command, caller))
        reply.add_warnings(warning);
      respond(reply);
    });
  };
  if (!program_checks_.add<std::string>(
          caller.name, 1, [programs] { return std::bind_front(find_fault, programs); }, checked))
    fail(Fault::bad_state, "too many programs wait to be checked; try again later");
}

void Server::command_host(const Caller& caller, pb::HostCommand command, const Respond& respond) {
  using Command = pb::HostCommand;
  const std::string host = command.host();
  const bool cuts_off = command.verb() == Command::REVOKE || command.verb() == Command::REMOVE;
  // A machine may have got its certificate and never have connected.
  const bool is_only_enrolled = cuts_off && gate_ && gate_->is_member(host) &&
                                !batch_.hosts().contains(host) &&
                                is_manager(batch_.settings(), caller);
  if (!is_only_enrolled) manage_host(batch_, command, caller);
  if (command.verb() == Command::RELOAD || command.verb() == Command::RECLAIM ||
      command.verb() == Command::RELEASE) {
    command.set_user(caller.name.empty() ? caller.principal : caller.name);
    pb::ToHost::Call call;
    *call.mutable_host_command() = std::move(command);
    return call_host(host, call, respond);
  }
  if (cuts_off) {
    const bool was_connected = hosts_.is_connected(host);
    const std::string why = fmt::format("host {} has been {}", host,
                                        command.verb() == Command::REVOKE ? "revoked" : "removed");
    log::warning("{} by {}", why, caller.describe());
    hosts_.expel(host, why);
    if (was_connected && batch_.hosts().contains(host)) {
      batch_.host_disconnected(host, why);
      hosts_.await_return(host);
    }
    if (gate_) gate_->revoke(host);
    relays_.on_change_of(host);
    stir_files();
  }
  respond({});
}

std::string Server::invite(const Caller& caller, const pb::Invitation& invitation) {
  if (!is_manager(batch_.settings(), caller))
    fail(Fault::unauthorized, "only a manager may let a machine join");
  if (!gate_)
    fail(Fault::bad_state, "this cluster is on no network; run `sublet server init` first");
  stir_files();
  return gate_->invite(invitation.host(), Seconds(invitation.lifetime_s()));
}

}  // namespace sublet::server
