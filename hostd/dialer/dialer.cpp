#include "hostd/dialer/dialer.hpp"

#include "common/os/socket.hpp"
#include "hostd/dialer/remote_server.hpp"

namespace sublet::hostd {

struct Dialer::State {
  wire::EventLoop& loop;
  os::ClusterDir dir;
  wire::Timer later{loop};
  std::optional<RemoteServer> remote;
};

Dialer::Dialer(wire::EventLoop& loop, const os::ClusterDir& dir, Dialled on_successor)
    : state_(new State{loop, dir}) {
  if (dir.host_has_joined()) state_->remote.emplace(loop, dir, std::move(on_successor));
}

Dialer::~Dialer() = default;

bool Dialer::is_remote() const { return state_->remote.has_value(); }

const pb::Route& Dialer::route() const {
  return state_->remote ? state_->remote->route() : pb::Route::default_instance();
}

void Dialer::set_route(const pb::Route& route) {
  if (state_->remote) state_->remote->set_route(route);
}

void Dialer::set_lease(Milliseconds length) {
  if (state_->remote) state_->remote->set_lease(length);
}

void Dialer::dial(Dialled done) {
  if (state_->remote) return state_->remote->dial(std::move(done));
  state_->later.start({}, [this, done = std::move(done)] {
    os::Fd socket = os::try_connect(state_->dir.server_socket());
    if (!socket) return done(nullptr, std::strerror(errno));
    done(std::make_unique<wire::Channel>(state_->loop, std::move(socket), wire::Framing::stream,
                                         wire::Channel::Handlers{}),
         "");
  });
}

}  // namespace sublet::hostd
