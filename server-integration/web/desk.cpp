#include "server-integration/web/desk.hpp"

#include "common/os/clock.hpp"
#include "common/os/log.hpp"
#include "common/os/tcp.hpp"
#include "server-integration/logins/proofs.hpp"
#include "server-integration/site/accounting.hpp"
#include "server-integration/web/survey.hpp"

namespace sublet::server {
namespace {

constexpr Seconds longest_pause{60};
constexpr Milliseconds pause_between_nudges{100};

pb::WebAnswer answer_with(pb::Reply reply) {
  pb::WebAnswer answer;
  *answer.mutable_reply() = std::move(reply);
  return answer;
}

pb::WebAnswer turn_away(const std::string& why) {
  pb::WebAnswer answer = answer_with(refusal(Fault::unauthorized, why));
  answer.set_is_stranger(true);
  return answer;
}

// The web gets no more than its routes need: above all, no further tokens.
void check_open_to_the_web(const pb::Request& request, bool read_only) {
  using Host = pb::HostCommand;
  const Host::Verb verb = request.host_command().verb();
  const bool reads =
      request.has_list_jobs() || request.has_why() || request.has_usage() ||
      (request.has_manage() && request.manage().verb() == pb::Manage::LIST) ||
      (request.has_image_command() && request.image_command().verb() == pb::ImageCommand::LIST) ||
      (request.has_cluster_command() &&
       request.cluster_command().verb() == pb::ClusterCommand::LIST);
  const bool writes =
      request.has_submit() ||
      (request.has_change_job() && request.change_job().verb() <= pb::ChangeJob::RELEASE) ||
      (request.has_host_command() && (verb <= Host::RESUME || verb >= Host::RECLAIM));
  if (!reads && !writes) fail(Fault::unauthorized, "that takes a command");
  if (writes && read_only) fail(Fault::unauthorized, "this token is read-only");
}

}  // namespace

WebDesk::WebDesk(wire::EventLoop& loop, os::ClusterDir dir, const Batch& batch, Notebook& notebook,
                 accounts::Directory& directory, Events events)
    : loop_(loop),
      dir_(std::move(dir)),
      batch_(batch),
      directory_(directory),
      events_(std::move(events)),
      tokens_(batch, notebook),
      takebacks_(batch, notebook),
      chronicle_(batch, takebacks_),
      retry_(loop),
      pause_between_nudges_(loop) {
  start_next();
}

void WebDesk::reload(const Respond& respond) {
  reloads_.push_back(respond);
  start_next();
}

void WebDesk::start_next() {
  retry_.cancel();
  next_.reset();
  try {
    const auto config = config::read_web_config(dir_);
    if (!config) {
      present_.reset();
      return finish_reload("");
    }
    if (!config->keytab.empty()) service_in(config->keytab);
    const bool has_its_port = present_ && present_->config.port == config->port;
    // A wider address cannot be had beside a narrower one.
    if (has_its_port && present_->config.listen != config->listen) present_.reset();
    next_ = std::make_unique<Service>(*config);
    next_->listener = has_its_port && present_ ? os::duplicate(present_->listener.get())
                                               : os::listen_on_port(config->listen, config->port);
    const auto on_ready = [this] {
      present_ = std::move(next_);
      log::info("the web page is at {}", present_->config.address());
      finish_reload("");
    };
    next_->process = std::make_unique<WebProcess>(
        loop_, *config, next_->listener.get(),
        WebProcess::Events{on_ready, std::bind_front(&WebDesk::enqueue, this),
                           std::bind_front(&WebDesk::on_end, this, next_.get())});
  } catch (const Error& error) {
    const bool lacks_its_port = next_ && !next_->listener;
    next_.reset();
    if (lacks_its_port && !present_ && std::chrono::steady_clock::now() < predecessor_gone_by_)
      return retry_.start(Milliseconds(20), [this] { start_next(); });
    finish_reload(error.what());
  }
}

void WebDesk::on_end(const Service* service, const std::string& why) {
  if (service == next_.get()) {
    next_.reset();
    return finish_reload(why);
  }
  present_.reset();
  if (!next_) finish_reload(why);
}

// The batch system must not depend on its page, so a fault here is only reported.
void WebDesk::finish_reload(const std::string& error) {
  if (std::exchange(last_error_, error) != error && !error.empty())
    log::warning("the web page {}: {}", present_ ? "keeps its old settings" : "is off", error);
  pause_ = error.empty() ? Seconds() : std::clamp(2 * pause_, Seconds(1), longest_pause);
  if (!error.empty() && !present_) retry_.start(pause_, [this] { start_next(); });
  pb::Reply reply = error.empty() ? pb::Reply() : refusal(Fault::bad_value, error);
  if (error.empty()) reply.set_text(present_ ? present_->config.address() : "");
  for (const Respond& respond : std::exchange(reloads_, {})) respond(reply);
}

pb::Reply WebDesk::on_token_command(const pb::TokenCommand& command, const Caller& caller) {
  pb::Reply reply;
  pb::TokenList& list = *reply.mutable_tokens() = tokens_.on_request(command, caller);
  if (present_) list.set_address(present_->config.address());
  if (command.verb() != pb::TokenCommand::LIST) {
    log::info("token {} {} by {}", list.tokens(0).id(), list.secret().empty() ? "revoked" : "made",
              caller.describe());
  }
  return reply;
}

void WebDesk::announce(const Effects& effects, const std::vector<pb::Takeback>& takebacks) {
  chronicle_.add(effects, takebacks, present_ != nullptr);
  is_nudge_due_ = true;
  if (!pause_between_nudges_.pending()) nudge();
}

void WebDesk::nudge() {
  if (!present_ || !std::exchange(is_nudge_due_, false)) return;
  present_->process->send({});
  pause_between_nudges_.start(pause_between_nudges, [this] { nudge(); });
}

// One for each turn of the loop, so that an owner waits for no more than one.
void WebDesk::enqueue(pb::WebCall call) {
  WebProcess* process = present_->process.get();
  Answer answer = process->lifetime().guard([process, id = call.id()](pb::WebAnswer whole) {
    if (whole.ByteSizeLong() >= wire::largest_message - kibibyte)
      whole = answer_with(refusal(Fault::bad_request, "the answer is too large; ask for less"));
    whole.set_id(id);
    process->send(whole);
  });
  calls_.emplace_back(std::move(call), std::move(answer));
  if (calls_.size() == 1) loop_.post([this] { take_next_call(); });
}

void WebDesk::take_next_call() {
  const auto [call, answer] = std::move(calls_.front());
  calls_.pop_front();
  if (!calls_.empty()) loop_.post([this] { take_next_call(); });
  if (call.has_health()) {
    const std::string trouble = events_.trouble();
    return answer(answer_with(trouble.empty() ? pb::Reply() : refusal(Fault::no_room, trouble)));
  }
  call.negotiate().empty() ? authenticate(call, answer) : negotiate(call, answer);
}

void WebDesk::negotiate(const pb::WebCall& call, const Answer& answer) {
  if (!present_ || present_->config.keytab.empty())
    return answer(turn_away("this server takes no Kerberos; `sublet token` makes a token"));
  const auto done =
      lifetime_.guard([this, call, answer](const KerberosLogin& login, const std::string& error) {
        if (!error.empty()) {
          refusals_.write(call.address(), error);
          return answer(turn_away(error));
        }
        pb::WebCall again = call;
        again.set_token(tokens_.lend({.name = login.local_name,
                                      .from = Caller::From::network,
                                      .host = events_.name_at(call.address()),
                                      .principal = login.principal},
                                     os::time_now()));
        authenticate(again, [=, token = again.token()](pb::WebAnswer whole) {
          whole.mutable_user()->set_token(token);
          whole.mutable_user()->set_answer(login.answer);
          answer(std::move(whole));
        });
      });
  if (!kerberos_) kerberos_ = std::make_unique<os::Worker>();
  kerberos_->post([&loop = loop_, done, keytab = present_->config.keytab,
                   replays = dir_.server_state() / "web-replays", proof = call.negotiate()] {
    try {
      loop.post(std::bind_front(done, check_negotiation(keytab, replays, proof), std::string()));
    } catch (const Error& error) {
      loop.post(std::bind_front(done, KerberosLogin(), std::string(error.what())));
    }
  });
}

// The account is looked up anew, so that a change of groups counts, and a name that has gone to
// another user does not.
void WebDesk::authenticate(const pb::WebCall& call, const Answer& answer) {
  const auto found = tokens_.find(call.token(), os::time_now());
  if (!found) {
    refusals_.write(call.address(), "its token for the web is not valid");
    return answer(turn_away("the token is unknown, revoked or expired; `sublet token` makes one"));
  }
  if (found->caller.name.empty()) return serve(call, *found, answer);
  directory_.look_up(found->caller.name, [=, this](const std::optional<pb::Account>& account,
                                                   const std::string& trouble) {
    Tokens::Bearer bearer = *found;
    const uid_t uid = bearer.caller.uid;
    if (!trouble.empty())
      return answer(
          answer_with(refusal(Fault::other, "the server cannot look you up: " + trouble)));
    if (uid != Caller::no_uid && (!account || account->uid() != uid))
      return answer(turn_away("the token's account is no more"));
    bearer.caller.name.clear();
    if (account) fill_in(bearer.caller, *account);
    serve(call, bearer, answer);
  });
}

void WebDesk::serve(const pb::WebCall& call, const Tokens::Bearer& bearer, const Answer& answer) {
  const Caller& caller = bearer.caller;
  pb::WebAnswer whole;
  try {
    check_admitted(batch_.settings(), caller);
    if (call.has_request()) check_open_to_the_web(call.request(), bearer.read_only);
    if (call.has_identify()) *whole.mutable_user() = describe(bearer);
    if (call.has_survey()) *whole.mutable_survey() = survey(batch_, call.survey());
    if (call.has_hosts()) *whole.mutable_hosts() = host_details(batch_, call.hosts(), caller);
    if (call.has_takebacks()) *whole.mutable_takebacks() = takebacks_.shown_to(caller);
    if (call.has_events_after())
      *whole.mutable_events() = chronicle_.events_after(call.events_after(), caller);
    if (call.has_tallies()) {
      *whole.mutable_tallies() = chronicle_.tallies();
      whole.mutable_tallies()->set_trouble(events_.trouble());
    }
  } catch (const Error& error) {
    return answer(answer_with(refusal(error.fault(), error.what())));
  }
  if (!call.has_request()) return answer(std::move(whole));
  events_.on_request(caller, call.request(),
                     [answer](pb::Reply reply) { answer(answer_with(std::move(reply))); });
}

pb::WebUser WebDesk::describe(const Tokens::Bearer& bearer) const {
  const Caller& caller = bearer.caller;
  pb::WebUser user;
  user.set_name(caller.name.empty() ? caller.principal : caller.name);
  user.set_home(caller.home);
  user.set_is_operator(is_operator(batch_.settings(), caller));
  user.set_is_read_only(bearer.read_only);
  user.set_server(batch_.settings().name);
  for (std::string& queue : owners_with(batch_, caller.name, caller.groups))
    user.add_owner_of(std::move(queue));
  return user;
}

}  // namespace sublet::server
