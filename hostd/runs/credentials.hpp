#pragma once

#include "common/accounts/directory.hpp"
#include "common/wire/host.pb.h"
#include "hostd/tickets/host_tickets.hpp"

namespace sublet::hostd {

// Who a run is on this host: its user's account, and its Kerberos ticket if it has one. Neither is
// journalled. After a restart the account is looked up again, and the server repeats the ticket.
class Credentials {
 public:
  // Called in a later turn.
  struct Events {
    wire::Callback on_complete;  // and again after each new ticket
    wire::Callback on_unknown_user;
    std::function<void(const std::string& why)> on_failure;
  };

  Credentials(wire::EventLoop& loop, accounts::Directory& directory, HostTickets& tickets,
              const pb::Start& order, Events events);

  bool are_complete() const { return complete_; }
  const pb::Account& account() const { return *account_; }
  const std::string& ticket() const { return ticket_; }

  void set_ticket(std::string cache);
  void destroy();

 private:
  void install();

  HostTickets& tickets_;
  const pb::Start& order_;
  Events events_;
  std::optional<pb::Account> account_;
  std::string ticket_;
  bool complete_ = false;
  wire::Lifetime lifetime_;
};

}  // namespace sublet::hostd
