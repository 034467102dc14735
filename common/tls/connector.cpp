#include <list>
#include <map>

#include "common/model/text.hpp"
#include "common/os/tcp.hpp"
#include "common/tls/handshake.hpp"

namespace sublet::tls {
namespace {

constexpr Milliseconds head_start{250};  // RFC 8305's
constexpr Milliseconds pause_after_refusal{300};

}  // namespace

struct Connector::State {
  wire::EventLoop& loop;
  std::vector<std::string> addresses;
  std::uint16_t port;
  Context context;
  Milliseconds patience;
  Linked done;
  std::size_t tried = 0;
  std::list<Handshake> attempts;
  std::vector<std::string> errors;
  wire::Timer next{loop};
  std::map<std::string, wire::Timer> retries;

  void try_next() {
    if (errors.size() == addresses.size())
      return finish({.error = errors.empty() ? "it has no address" : join(errors, "; ")});
    if (tried == addresses.size()) return;
    attempt(addresses[tried++], true);
  }

  void attempt(const std::string& address, bool is_first) {
    try {
      os::Fd socket = os::start_connecting(address, port);
      if (!socket) fail("{}", std::strerror(errno));
      attempts.emplace_back(loop, std::move(socket), context, patience, [=, this](Link link) {
        link.channel ? finish(std::move(link)) : note_failure(address, link.error, is_first);
      });
      if (is_first) next.start(head_start, [this] { try_next(); });
    } catch (const std::exception& error) {
      note_failure(address, error.what(), is_first);
    }
  }

  // While others are silent, one that refuses is asked again: it may be a standby that takes over.
  void note_failure(const std::string& address, const std::string& error, bool is_first) {
    if (error == std::strerror(ECONNREFUSED))
      retries.try_emplace(address, loop).first->second.start(pause_after_refusal, [=, this] {
        attempt(address, false);
      });
    if (!is_first) return;
    errors.push_back(addresses.size() == 1 ? error : fmt::format("at {}: {}", address, error));
    next.start({}, [this] { try_next(); });
  }

  void finish(Link link) {
    next.cancel();
    retries.clear();
    attempts.clear();
    std::exchange(done, nullptr)(std::move(link));
  }
};

Connector::Connector(wire::EventLoop& loop, std::vector<std::string> addresses, std::uint16_t port,
                     const Context& context, Milliseconds patience, Linked done)
    : state_(new State{loop, std::move(addresses), port, context, patience, std::move(done)}) {
  state_->next.start({}, [state = state_.get()] { state->try_next(); });
}

Connector::~Connector() = default;

Link connect(wire::EventLoop& loop, std::vector<std::string> addresses, std::uint16_t port,
             const Context& context, Milliseconds patience) {
  Link result;
  const Connector connector(loop, std::move(addresses), port, context, patience, [&](Link link) {
    result = std::move(link);
    loop.stop();
  });
  loop.run();
  if (!result.channel) fail("{}", result.error);
  return result;
}

}  // namespace sublet::tls
