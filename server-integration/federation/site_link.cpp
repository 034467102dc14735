#include "server-integration/federation/site_link.hpp"

#include "common/joining/token.hpp"
#include "common/model/hex.hpp"
#include "common/model/text.hpp"
#include "common/os/log.hpp"
#include "common/os/machine.hpp"
#include "common/os/resolve.hpp"

namespace sublet::server {
namespace {

using namespace std::chrono_literals;

constexpr Seconds patience{5};
constexpr Milliseconds first_pause = 50ms;
constexpr Milliseconds longest_pause = 3s;
// A job that is sent into a dead link has to wait for that site.
constexpr Milliseconds freshness = 1s;

struct Addresses {
  std::vector<std::string> numbers;
  std::string error;
};

Addresses addresses_of(const SiteConfig& site) {
  Addresses found;
  for (const std::string& server : site.servers()) {
    try {
      std::ranges::copy(os::resolve(server), std::back_inserter(found.numbers));
    } catch (const std::exception& error) {
      found.error = error.what();
    }
  }
  return found;
}

}  // namespace

SiteLink::SiteLink(wire::EventLoop& loop, Gate& gate, SiteConfig site, Events events)
    : loop_(loop),
      gate_(gate),
      site_(std::move(site)),
      events_(std::move(events)),
      look_up_(loop),
      next_(loop),
      silence_(loop) {
  dial();
}

void SiteLink::dial() {
  const auto call = [this](const std::optional<Addresses>& found) {
    if (!found || found->numbers.empty())
      return lose(found ? found->error : "no thread is to be had");
    const Gate::Credentials own = gate_.credentials();
    call_ = std::make_unique<joining::GateCall>(
        loop_, found->numbers, static_cast<std::uint16_t>(site_.port()),
        tls::Context::pinned_client(from_hex(site_.key(), joining::fingerprint_size),
                                    tls::site_protocol, own.identity),
        own.petition, patience, std::bind_front(&SiteLink::on_ruling, this));
  };
  look_up_.start<Addresses>([site = site_](const std::stop_token&) { return addresses_of(site); },
                            call);
}

void SiteLink::on_ruling(tls::Link link, const pb::Ruling& ruling) {
  if (!link.channel) return lose(link.error);
  if (!ruling.refusal().empty())
    return lose("it refuses: " + printable(ruling.refusal().substr(0, 300)));
  channel_ = std::move(link.channel);
  channel_->set_handlers(
      {std::bind_front(&SiteLink::on_message, this), [this] { lose("it closed the connection"); }});
  silence_.start(longest_silence_of_a_site, [this] { lose("it has fallen silent"); });
  call_.reset();
}

void SiteLink::on_message(const std::string& bytes) {
  pb::FromSite message;
  if (!message.ParseFromString(bytes) || message.is_snapshot() == is_up_)
    return lose("it sent what cannot be read");
  if (!std::exchange(is_up_, true)) log::info("linked to site {}", site_.name());
  trouble_.clear();
  pause_ = {};
  awaits_answer_ = false;
  heard_at_ = os::uptime();
  silence_.start(longest_silence_of_a_site, [this] { lose("it has fallen silent"); });
  if (!next_.pending()) next_.start(longest_silence_of_a_site / 4, [this] { ask_for_offer(); });
  events_.on_message(std::move(message));
}

void SiteLink::ask_for_offer() {
  awaits_answer_ = true;
  pb::ToSite question;
  question.set_asks_for_offer(true);
  send(question);
}

bool SiteLink::check_alive() {
  if (is_up_ && os::uptime() < heard_at_ + freshness) return true;
  if (!awaits_answer_) ask_for_offer();
  return false;
}

void SiteLink::send(const pb::ToSite& message) {
  if (is_up_) channel_->send(message);
}

void SiteLink::lose(const std::string& why) {
  if (std::exchange(trouble_, why) != why)
    log::warning("no link to site {}: {}", site_.name(), why);
  channel_.reset();
  silence_.cancel();
  pause_ = std::clamp(pause_ * 3 / 2, first_pause, longest_pause);
  next_.start(pause_, [this] { dial(); });
  const bool is_first_try = !std::exchange(has_failed_, true);
  if (std::exchange(is_up_, false) || is_first_try) events_.on_lost();
}

}  // namespace sublet::server
