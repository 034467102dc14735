#include "hostd/server_link.hpp"

#include "common/model/text.hpp"
#include "common/os/log.hpp"
#include "common/os/machine.hpp"
#include "common/wire/client.pb.h"
#include "common/wire/convert.hpp"
#include "common/wire/versions.hpp"

namespace sublet::hostd {
namespace {

constexpr Milliseconds first_pause{5};
constexpr Milliseconds longest_local_pause{250};
constexpr Milliseconds longest_remote_pause{3000};
// Pings and reports wait behind it.
constexpr Bytes largest_backlog_for_jobs = 64 * mebibyte;

os::ScriptResult run_boot_server(const std::string& input, const std::stop_token& stop) {
  return os::run_script({.arguments = {os::sibling_program("sublet-netboot")},
                         .limit = netboot::Keeper::longest_run,
                         .errors_apart = true,
                         .input = input},
                        stop);
}

}  // namespace

ServerLink::ServerLink(wire::EventLoop& loop, const os::ClusterDir& dir, Host& host,
                       Extension extension)
    : loop_(loop),
      dir_(dir),
      host_(host),
      extension_(std::move(extension)),
      dialer_(loop, dir,
              [this](std::unique_ptr<wire::Channel> channel, const std::string& why) {
                lose(why);
                retry_.cancel();
                greet(std::move(channel));
              }),
      output_(loop),
      carried_(loop),
      boot_server_(loop, dir.host_state() / "netboot", run_boot_server),
      trouble_("it has only just started"),
      retry_(loop),
      ping_(loop),
      silence_(loop),
      next_pause_(first_pause) {
  publish_state();
  serve_as_relay();
  dial();
}

void ServerLink::dial() {
  dialer_.set_lease(lease_for_timing());
  dialer_.dial([this](std::unique_ptr<wire::Channel> channel, const std::string& error) {
    channel ? greet(std::move(channel)) : lose(error);
  });
}

void ServerLink::greet(std::unique_ptr<wire::Channel> channel) {
  const auto on_message = [this](const std::string& bytes) {
    await_message();
    if (pb::ToHost order; order.ParseFromString(bytes)) obey(order);
  };
  channel_ = std::move(channel);
  channel_->set_handlers({on_message, [this] { lose("it closed the connection"); }});
  pb::Request hello;
  hello.set_version(wire::base_protocol);
  pb::FromHost& snapshot = *hello.mutable_host_hello() = host_.snapshot();
  extension_.add_news(snapshot, true);
  if (dialer_.is_remote()) add_ping(snapshot);
  channel_->send(hello);
  await_message();
}

void ServerLink::lose(const std::string& why) {
  if (std::exchange(trouble_, why) != why)
    log::warning("no link to the server: {}; jobs carry on", why);
  if (std::exchange(accepted_, false)) host_.answer_job({});
  carried_.disconnect();
  channel_.reset();
  calls_.clear();
  ping_.cancel();
  silence_.cancel();
  publish_state();
  // Spread out, or all hosts would come back to a restarted server at once.
  retry_.start(next_pause_ / 2 + Milliseconds(os::random_number() % (next_pause_.count() / 2 + 1)),
               [this] { dial(); });
  next_pause_ = std::min(
      next_pause_ * 3 / 2,
      dialer_.is_remote() ? std::min(longest_remote_pause, wire::ping_interval(lease_for_timing()))
                          : longest_local_pause);
}

Milliseconds ServerLink::lease_for_timing() const {
  return host_.lease().applies() ? host_.lease().length() : wire::endless_lease;
}

void ServerLink::add_ping(pb::FromHost& message) {
  message.mutable_ping()->set_sent_ms(Lease::clock().count());
  message.mutable_ping()->set_lease_ms(host_.lease().length().count());
}

void ServerLink::await_message() {
  if (!dialer_.is_remote()) return;
  silence_.start(wire::longest_silence(lease_for_timing()),
                 [this] { lose("it has fallen silent"); });
}

void ServerLink::obey(const pb::ToHost& order) {
  if (!order.relayed().empty()) return carried_.pass_down(order);
  if (order.has_refusal()) {
    // One that is addressed to us concerns a single report.
    if (!order.host().empty()) return log::warning("the server says: {}", order.refusal());
    return lose(fmt::format("it refuses this host: {}", order.refusal()));
  }
  if (order.host() != host_.config().name || order.epoch() < epoch_) {
    return log::warning("ignoring an order for host {} from epoch {}", order.host(), order.epoch());
  }
  epoch_ = order.epoch();
  next_pause_ = first_pause;
  host_.obey(order);
  if (order.has_lease()) {
    await_message();
    // Counted from the ping, and with the new length, which may be much shorter.
    const Milliseconds since = Lease::clock() - Milliseconds(order.lease().ping_ms());
    ping_.start(wire::ping_interval(lease_for_timing()) - since, [this] {
      pb::FromHost message;
      add_ping(message);
      channel_->send(message);
    });
  }
  if (order.has_owners()) extension_.on_owners(order.owners());
  if (order.has_route()) {
    dialer_.set_route(order.route());
    pb::FromHost answer;
    answer.set_relay_trouble(serve_as_relay());
    if (!answer.relay_trouble().empty()) channel_->send(answer);
  }
  if (!std::exchange(accepted_, true)) on_accepted();
  if (!order.has_call()) return;
  try {
    calls_[order.call().id()] = begin(order.call());
  } catch (const std::exception& error) {
    calls_[order.call().id()] = [why = std::string(error.what())]() -> std::nullopt_t {
      fail("{}", why);
    };
  }
  report();
}

void ServerLink::on_accepted() {
  log::info("linked to the server");
  trouble_.clear();
  publish_state();
  host_.on_linked();
  carried_.connect({[this](const pb::FromHost& parcel) { channel_->send(parcel); },
                    [this] { return channel_->backlog(); }});
}

std::string ServerLink::serve_as_relay() {
  const pb::Route& route = dialer_.route();
  if (relay_port_ && (!route.is_relay() || relay_port_->port() != route.port()))
    relay_port_.reset();
  if (relay_port_ || !route.is_relay()) return "";
  try {
    relay_port_.emplace(loop_, dir_, static_cast<std::uint16_t>(route.port()), carried_);
    log::info("serving as a relay on port {}", route.port());
    return "";
  } catch (const Error& error) {
    log::warning("cannot be a relay: {}", error.what());
    return error.what();
  }
}

PendingCommand ServerLink::begin(const pb::ToHost::Call& call) {
  if (call.has_command()) return begin_command(host_, call.command());
  if (call.has_host_command()) return extension_.begin_command(call.host_command());
  if (call.has_reboot()) return host_.begin_reboot(call.reboot());
  if (call.has_output())
    return await_outcome([&](const auto& done) { output_.write(call.output(), done); });
  if (!call.has_boot_service()) return host_.begin_cluster_call(call);
  return await_outcome([&](const auto& done) {
    boot_server_.serve(call.boot_service(),
                       [done](const std::string& error) { done({.error = error}); });
  });
}

PendingCommand ServerLink::await_outcome(
    const std::function<void(std::function<void(const delivery::Written&)>)>& start) {
  const auto result = std::make_shared<std::optional<delivery::Written>>();
  start([this, result](const delivery::Written& written) {
    *result = written;
    report();
  });
  return [result]() -> std::optional<std::string> {
    if (!*result) return std::nullopt;
    if (!(*result)->error.empty()) fail("{}", (*result)->error);
    return (*result)->answer;
  };
}

void ServerLink::report() {
  pb::FromHost news = host_.take_news();
  if (accepted_) host_.add_image_news(news);
  extension_.add_news(news, false);
  std::erase_if(calls_, [&news](const auto& call) {
    pb::FromHost::Answer answer;
    answer.set_id(call.first);
    try {
      const auto text = call.second();
      if (!text) return false;
      answer.set_text(*text);
    } catch (const Error& error) {
      answer.set_error(error.what());
    }
    *news.add_answers() = answer;
    return true;
  });
  if (channel_ && news.ByteSizeLong() > 0) channel_->send(news);
  // One to a message, as each may be nearly as large as a message can be.
  for (pb::JobCall& call : host_.take_job_calls()) {
    if (accepted_ && channel_->backlog() < largest_backlog_for_jobs) {
      pb::FromHost message;
      *message.add_job_calls() = std::move(call);
      channel_->send(message);
    } else {
      call.clear_message();
      host_.answer_job(call);
    }
  }
  if (news.slots_size() > 0) publish_state();
}

// For `sublet host join` and `sublet up`, whose user may have no way to ask the server.
void ServerLink::publish_state() {
  std::string state = "ready";
  for (const SlotConfig& config : host_.config().slots) {
    if (config.bootable) continue;
    const Slot& slot = host_.slot_named(config.name);
    if (!slot.failure().empty()) {
      state = fmt::format("failed: slot {} failed to boot: {}", config.name, slot.failure());
      break;
    }
    if (slot.power() != Slot::Power::up && slot.power() != Slot::Power::off) state = "booting";
  }
  if (!accepted_) state = "down: " + trouble_;
  if (std::exchange(published_, state) == state) return;
  try {
    os::replace_file(dir_.host_link(), printable(state) + "\n", 0644);
  } catch (const Error& error) {
    log::warning("{}", error.what());
  }
}

}  // namespace sublet::hostd
