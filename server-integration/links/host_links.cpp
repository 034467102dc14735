#include "server-integration/links/host_links.hpp"

#include "common/model/text.hpp"
#include "common/os/log.hpp"
#include "common/wire/heartbeat.hpp"
#include "common/wire/versions.hpp"

namespace sublet::server {
namespace {

using namespace std::chrono_literals;

constexpr auto patience_for_hello = 30s;
constexpr auto time_to_read_a_refusal = 1s;

}  // namespace

HostLinks::HostLinks(wire::EventLoop& loop, std::uint64_t epoch, Events events)
    : loop_(loop), epoch_(epoch), events_(std::move(events)), dispatch_(loop) {}

void HostLinks::add_local(std::unique_ptr<wire::Channel> channel, const pb::Request& hello) {
  on_hello(add(std::move(channel), "", hello.host_hello().description().name()), hello);
}

void HostLinks::add_remote(std::unique_ptr<wire::Channel> channel, const std::string& address,
                           const std::string& host) {
  await_hello(add(std::move(channel), address, host));
}

void HostLinks::await_hello(Id id) {
  links_.at(id).silence.start(patience_for_hello, [this, id] { drop(id, ""); });
}

HostLinks::Id HostLinks::add(std::unique_ptr<wire::Channel> channel, const std::string& address,
                             const std::string& host) {
  const Id id = ++last_id_;
  Link& link = links_.try_emplace(id, loop_).first->second;
  link.channel = std::move(channel);
  link.address = address;
  link.host = host;
  if (!link.channel) return id;
  link.channel->set_handlers({std::bind_front(&HostLinks::on_message, this, id),
                              [this, id] { drop(id, "its connection was closed"); }});
  return id;
}

void HostLinks::on_message(Id id, const std::string& bytes) {
  Link& link = links_.at(id);
  if (link.state == Link::State::dismissed) return;
  if (link.state == Link::State::unknown) {
    pb::Request hello;
    return hello.ParseFromString(bytes) ? on_hello(id, hello) : drop(id, "");
  }
  pb::FromHost report;
  if (!report.ParseFromString(bytes)) return drop(id, "it sent what cannot be read");
  await_message(id);
  if (report.relayed().empty() || link.address.empty()) return events_.on_report(link.host, report);
  events_.together([&] {
    for (const pb::Relayed& item : report.relayed()) on_relayed(id, item);
  });
}

void HostLinks::on_hello(Id id, const pb::Request& hello) {
  Link& link = links_.at(id);
  const pb::FromHost& snapshot = hello.host_hello();
  try {
    if (hello.version() != wire::base_protocol)
      fail("this server speaks protocol {}, not {}", wire::base_protocol, hello.version());
    if (snapshot.description().name() != link.host) {
      fail(
          "its certificate is for host {}, and it calls itself '{}'; restore the name, or join "
          "anew",
          link.host, printable(snapshot.description().name()));
    }
    if (!link.address.empty() && !snapshot.has_ping()) fail("it does not ask for a lease");
    // Its snapshot lacks what the host has done since, and those jobs would be taken for lost.
    if (id < latest_ids_[link.host]) fail("this connection has been overtaken by a newer one");
    events_.check(snapshot.description(), link.address);
  } catch (const Error& error) {
    log::warning("refused host {}{}{}: {}", link.host, link.address.empty() ? "" : " at ",
                 link.address, error.what());
    return dismiss(id, error.what());
  }
  if (is_connected(link.host)) drop(ids_.at(link.host), "it has connected anew");
  if (!links_.contains(id)) return;  // it had come through itself
  absences_.erase(link.host);
  ids_[link.host] = latest_ids_[link.host] = id;
  link.state = Link::State::accepted;
  events_.on_connected(snapshot, link.address);
  if (links_.contains(id)) await_message(id);
}

void HostLinks::await_message(Id id) {
  Link& link = links_.at(id);
  if (link.state != Link::State::accepted || link.address.empty()) return;
  link.silence.start(wire::longest_silence(events_.lease_of(link.host)),
                     [this, id] { drop(id, "it has fallen silent"); });
}

void HostLinks::expel(const std::string& host, const std::string& why) {
  std::vector<Id> ids;
  for (const auto& [id, link] : links_) {
    if (link.host == host && link.state != Link::State::dismissed) ids.push_back(id);
  }
  for (const Id id : ids) {
    if (links_.contains(id)) dismiss(id, why);
  }
}

void HostLinks::dismiss(Id id, const std::string& why) {
  Link& link = links_.at(id);
  detach(link);
  pb::ToHost message;
  message.set_refusal(why);
  transmit(link, message.SerializeAsString());
  link.silence.start(time_to_read_a_refusal, [this, id] { drop(id, ""); });
}

void HostLinks::drop(Id id, const std::string& why) {
  const auto dropped = links_.extract(id);
  Link& link = dropped.mapped();
  const bool was_accepted = link.state == Link::State::accepted;
  detach(link);
  leave_relay(link);
  if (!was_accepted) return;
  events_.on_disconnected(link.host, why);
  await_return(link.host);
}

void HostLinks::detach(Link& link) {
  if (std::exchange(link.state, Link::State::dismissed) != Link::State::accepted) return;
  ids_.erase(link.host);
  drop_carried(link);
  for (const auto& [id, respond] : std::exchange(link.calls, {}))
    respond(refusal(Fault::host_down, fmt::format("the daemon of host {} went away", link.host)));
}

// Its lease began before now, since it was given on a connection that is closed.
void HostLinks::await_return(const std::string& host, Milliseconds extra) {
  const Milliseconds lease = events_.lease_of(host);
  if (lease == 0ms || lease >= wire::endless_lease) return;
  absences_.try_emplace(host, loop_)
      .first->second.start(wire::safe_to_requeue_after(lease) + extra, [this, host] {
        absences_.erase(host);
        events_.on_lost(host);
      });
}

void HostLinks::send(const std::string& host, pb::ToHost message) {
  const auto id = ids_.find(host);
  if (id == ids_.end()) return;
  message.set_epoch(epoch_);
  message.set_host(host);
  transmit(links_.at(id->second), message.SerializeAsString());
}

void HostLinks::transmit(Link& link, std::string bytes) {
  if (link.channel) return link.channel->send_serialized(bytes);
  pb::Relayed item;
  item.set_link(link.number);
  item.set_message(std::move(bytes));
  pass_down(link.relay, std::move(item));
}

void HostLinks::call(const std::string& host, pb::ToHost::Call call, Respond respond) {
  if (!is_connected(host)) {
    return respond(refusal(
        Fault::host_down,
        fmt::format("the daemon of host {} is not connected; `sublet up` starts it", host)));
  }
  if (!fits(call))
    return respond(refusal(Fault::bad_request, "the request is too large to reach a host"));
  call.set_id(++last_id_);
  links_.at(ids_.at(host)).calls[last_id_] = std::move(respond);
  pb::ToHost message;
  *message.mutable_call() = std::move(call);
  send(host, std::move(message));
}

void HostLinks::take_answers(const std::string& host, const pb::FromHost& report) {
  for (const pb::FromHost::Answer& answer : report.answers()) {
    const auto call = links_.at(ids_.at(host)).calls.extract(answer.id());
    if (call.empty()) continue;
    pb::Reply reply;
    reply.set_text(answer.text());
    call.mapped()(answer.error().empty() ? reply : refusal(Fault::other, answer.error()));
  }
}

}  // namespace sublet::server
