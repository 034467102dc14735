#pragma once

#include "common/joining/gate_call.hpp"
#include "common/wire/errand.hpp"
#include "server-integration/federation/config.hpp"
#include "server-integration/gate/gate.hpp"

namespace sublet::server {

constexpr Seconds longest_silence_of_a_site{20};

// A home's connection to another site, made again whenever it breaks or falls silent.
class SiteLink {
 public:
  struct Events {
    // The first on each connection is a snapshot.
    std::function<void(pb::FromSite)> on_message;
    wire::Callback on_lost;  // also if the very first call fails
  };

  SiteLink(wire::EventLoop& loop, Gate& gate, SiteConfig site, Events events);

  bool is_up() const { return is_up_; }
  const std::string& trouble() const { return trouble_; }
  // Whether the site has just been heard from. If not, it is asked to speak.
  bool check_alive();
  // Dropped while the link is down: the next snapshot leads to the same order.
  void send(const pb::ToSite& message);

 private:
  void dial();
  void on_ruling(tls::Link link, const pb::Ruling& ruling);
  void on_message(const std::string& bytes);
  void ask_for_offer();
  void lose(const std::string& why);

  wire::EventLoop& loop_;
  Gate& gate_;
  SiteConfig site_;
  Events events_;
  wire::Errand look_up_;
  std::unique_ptr<joining::GateCall> call_;
  std::unique_ptr<wire::Channel> channel_;
  bool is_up_ = false;
  bool has_failed_ = false;  // ever
  bool awaits_answer_ = false;
  Milliseconds heard_at_{};
  std::string trouble_ = "it is being called";
  Milliseconds pause_{};
  wire::Timer next_;  // call, or question
  wire::Timer silence_;
};

}  // namespace sublet::server
