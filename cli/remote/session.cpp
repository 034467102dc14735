#include "cli/remote/session.hpp"

#include <unistd.h>

#include <array>
#include <future>
#include <thread>

#include "cli/remote/kerberos_proof.hpp"
#include "cli/remote/munge_proof.hpp"
#include "common/config/membership.hpp"
#include "common/os/resolve.hpp"
#include "common/os/socket.hpp"
#include "common/os/tcp.hpp"
#include "common/tls/handshake.hpp"
#include "common/wire/client.pb.h"
#include "common/wire/login.pb.h"

namespace sublet::remote {
namespace {

using namespace std::chrono_literals;

constexpr Seconds patience_for_link = 5s;
constexpr Seconds patience_for_proof = 10s;
constexpr Milliseconds pause_between_knocks = 500ms;
constexpr Seconds patience_for_verdict = 35s;  // the server gives up sooner, and says why

void tell_command(pb::Opening::Outcome outcome, const std::string& why = "") {
  pb::Opening opening;
  opening.set_outcome(outcome);
  opening.set_why(why);
  os::write_all(STDIN_FILENO, wire::frame(opening.SerializeAsString()));
}

// Without destructors, since a thread may still be waiting for a KDC.
[[noreturn]] void give_up(pb::Opening::Outcome outcome, const std::string& why = "") {
  tell_command(outcome, why);
  ::_exit(1);
}

// The libraries' calls cannot be cut short, only left behind.
std::string within_patience(std::string_view whom, std::function<std::string()> call) {
  std::packaged_task<std::string()> task(std::move(call));
  std::future<std::string> result = task.get_future();
  std::thread(std::move(task)).detach();
  if (result.wait_for(patience_for_proof) == std::future_status::timeout) {
    fail("{} did not answer within {} s", whom, patience_for_proof.count());
  }
  return result.get();
}

// A message without fields keeps every field as it came.
auto forward_to(wire::Channel& channel) {
  return [&channel](const std::string& bytes) {
    pb::Request::Empty message;
    if (!message.ParseFromString(bytes)) ::_exit(1);
    channel.send(message);
  };
}

class Session {
 public:
  Session(const os::ClusterDir& dir, bool forwards_ticket);
  [[noreturn]] void run();

 private:
  std::vector<std::string> find_servers();
  void knock_soon();
  pb::Proof prove();
  pb::Verdict await_verdict();
  [[noreturn]] void relay();
  [[noreturn]] void unreachable(std::string_view why) const;

  const os::ClusterDir& dir_;
  bool forwards_ticket_;
  config::Membership membership_;
  std::optional<KerberosProof> kerberos_;  // if that is the way
  bool is_admitted_ = false;
  wire::EventLoop loop_;
  tls::Link link_;
  std::optional<tls::Context> context_;
  std::array<std::vector<std::string>, 2> addresses_;  // of `server` and `standby`
  wire::Timer knock_timer_{loop_};
  std::optional<tls::Connector> knock_;
};

Session::Session(const os::ClusterDir& dir, bool forwards_ticket)
    : dir_(dir), forwards_ticket_(forwards_ticket) {
  const auto membership = config::read_membership(dir);
  if (!membership) fail("{} is missing; run `sublet host join`", dir.membership().string());
  membership_ = *membership;
  if (!membership_.service.empty() && !kerberos_.emplace().has_cache()) kerberos_.reset();
}

void Session::run() {
  // On the server's machine the kernel says who calls, and a ticket must not make them another.
  const bool is_here =
      !dir_.has_joined() && (membership_.standby.empty() || os::try_connect(dir_.server_socket()));
  if (is_here && !(kerberos_ && kerberos_->is_callers_own())) give_up(pb::Opening::NO_TICKET);
  context_ = tls::Context::client(os::read_file(dir_.authority_certificate()), tls::user_protocol);
  try {
    link_ = tls::connect(loop_, find_servers(), membership_.port, *context_, patience_for_link);
  } catch (const Error& error) {
    unreachable(error.what());
  }
  if (!membership_.standby.empty()) knock_soon();
  const pb::Proof proof = prove();
  link_.channel->send(proof);
  const pb::Verdict verdict = await_verdict();
  if (!verdict.refusal().empty()) give_up(pb::Opening::REFUSED, verdict.refusal());
  if (proof.has_kerberos_trouble()) give_up(pb::Opening::REFUSED, proof.kerberos_trouble());
  if (kerberos_) kerberos_->finish(verdict.kerberos());
  tell_command(pb::Opening::ADMITTED);
  is_admitted_ = true;
  relay();
}

std::vector<std::string> Session::find_servers() {
  const std::array names{membership_.server, membership_.standby};
  std::vector<std::string> all;
  for (std::size_t server = 0; server < names.size() && !names[server].empty(); ++server) {
    try {
      addresses_[server] = os::resolve(names[server]);
    } catch (const Error&) {
      if (all.empty() && (server == 1 || names[1].empty())) throw;
    }
    all.insert(all.end(), addresses_[server].begin(), addresses_[server].end());
  }
  return all;
}

// A server that is paused or cut off never answers. Hanging up makes the command ask again, and it
// then finds the one that has taken over.
void Session::knock_soon() {
  knock_timer_.start(pause_between_knocks, [this] {
    const auto& other = addresses_[std::ranges::count(addresses_[1], link_.address) > 0 ? 0 : 1];
    knock_.emplace(loop_, other, membership_.port, *context_, patience_for_link,
                   [this](const tls::Link& link) {
                     if (!link.channel) return knock_soon();
                     if (!is_admitted_) unreachable("the other server has taken over");
                     ::_exit(1);
                   });
  });
}

// Never MUNGE after Kerberos has failed: that would make a job without a ticket.
pb::Proof Session::prove() {
  pb::Proof proof;
  proof.set_knows_service(!membership_.service.empty());
  try {
    if (kerberos_) {
      proof.set_kerberos(within_patience("the Kerberos KDC", [this] {
        return kerberos_->begin(membership_.service, link_.binding, forwards_ticket_);
      }));
    } else {
      proof.set_munge(within_patience(
          "munged", [this] { return munge_proof(membership_.munge_socket, link_.binding); }));
    }
  } catch (const Error& error) {
    *(kerberos_ ? proof.mutable_kerberos_trouble() : proof.mutable_munge_trouble()) = error.what();
  }
  return proof;
}

pb::Verdict Session::await_verdict() {
  pb::Verdict verdict;
  wire::Timer deadline(loop_);
  deadline.start(patience_for_verdict, [this] { unreachable("it does not answer"); });
  link_.channel->set_handlers({[&](const std::string& bytes) {
                                 if (!verdict.ParseFromString(bytes)) {
                                   give_up(pb::Opening::BROKEN,
                                           "the server's answer cannot be read");
                                 }
                                 loop_.stop();
                               },
                               [this] { unreachable("it hung up"); }});
  loop_.run();
  return verdict;
}

void Session::relay() {
  wire::Channel command(loop_, os::Fd(STDIN_FILENO), wire::Framing::stream, {});
  command.set_handlers({forward_to(*link_.channel), [] { ::_exit(0); }});
  link_.channel->set_handlers({forward_to(command), [&command] { command.close_when_sent(); }});
  loop_.run();
  ::_exit(0);
}

void Session::unreachable(std::string_view why) const {
  give_up(pb::Opening::UNREACHABLE,
          fmt::format("cannot connect to server {}: {}; check that it is up, and that {} is right",
                      os::format_endpoint(membership_.server, membership_.port) +
                          (membership_.standby.empty() ? "" : " or " + membership_.standby),
                      why, dir_.membership().string()));
}

}  // namespace

void serve_command(const os::ClusterDir& dir, bool forwards_ticket) {
  std::optional<Session> session;
  try {
    session.emplace(dir, forwards_ticket).run();
  } catch (const std::exception& error) {
    give_up(pb::Opening::BROKEN, error.what());
  }
}

}  // namespace sublet::remote
