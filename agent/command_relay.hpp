#pragma once

#include <map>

#include "common/os/file.hpp"
#include "common/wire/agent.pb.h"
#include "common/wire/channel.hpp"
#include "common/wire/listener.hpp"

namespace sublet::agent {

// Stands in for the server's socket in a job's directory, so that qsub and qstat work in any slot,
// with no network and no secret. The server takes each request for one of the job's user, or in a
// sealed cluster for one of the member who has made it.
class CommandRelay {
 public:
  // Returns false if the host daemon is away.
  using Forward = std::function<bool(std::uint64_t id, uid_t asker, const std::string& request)>;

  // Without an account, anyone in the slot may connect.
  CommandRelay(wire::EventLoop& loop, const os::Path& directory, const pb::Account* sole_account,
               Forward forward);

  void answer(const pb::JobCall& reply);
  // The commands that wait for a reply learn that the server is away.
  void hang_up();

 private:
  struct Command {
    uid_t asker = 0;
    std::optional<wire::Channel> channel;  // none once the command has gone
    std::optional<Bytes> in_flight;        // its request, which counts until the reply comes
  };

  void accept(os::Fd socket);
  void on_close(std::uint64_t id);
  void on_request(std::uint64_t id, const std::string& request);

  wire::EventLoop& loop_;
  Forward forward_;
  std::uint64_t last_id_ = 0;
  std::map<std::uint64_t, Command> commands_;
  wire::Listener listener_;
};

}  // namespace sublet::agent
