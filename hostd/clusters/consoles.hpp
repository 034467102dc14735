#pragma once

#include <map>

#include "common/driver/slot_driver.hpp"
#include "common/model/job.hpp"
#include "common/wire/cluster.pb.h"
#include "hostd/pending_command.hpp"

namespace sublet::hostd {

// The open consoles of the host's nodes. The server has checked who asks.
class Consoles {
 public:
  // `on_news` asks for the pending commands to be looked at.
  Consoles(wire::EventLoop& loop, wire::Callback on_news)
      : loop_(loop), on_news_(std::move(on_news)) {}

  // Throws if the step cannot be taken.
  PendingCommand begin(const pb::ConsoleCall& call, driver::SlotDriver& node);

 private:
  using Key = std::pair<RunId, std::uint64_t>;
  struct Session;

  void open(const Key& key, driver::Console console, driver::SlotDriver& node);
  PendingCommand receive(const std::shared_ptr<Session>& session);
  void read(Session& session);

  wire::EventLoop& loop_;
  wire::Callback on_news_;
  std::map<Key, std::shared_ptr<Session>> sessions_;
};

}  // namespace sublet::hostd
