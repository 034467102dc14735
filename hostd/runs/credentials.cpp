#include "hostd/runs/credentials.hpp"

#include "common/os/machine.hpp"
#include "common/wire/convert.hpp"

namespace sublet::hostd {

Credentials::Credentials(wire::EventLoop& loop, accounts::Directory& directory,
                         HostTickets& tickets, const pb::Start& order, Events events)
    : tickets_(tickets), order_(order), events_(std::move(events)) {
  const auto on_answer = [this](const std::optional<pb::Account>& account,
                                const std::string& trouble) {
    account_ = account;
    if (account) return install();
    if (trouble.empty()) return events_.on_unknown_user();
    events_.on_failure(fmt::format("on {}, {}", os::host_name(), trouble));
  };
  if (order.has_account()) {
    loop.post(lifetime_.guard([this, on_answer] { on_answer(order_.account(), ""); }));
  } else {
    directory.look_up(order.user(), lifetime_.guard(on_answer));
  }
}

void Credentials::set_ticket(std::string cache) {
  if (cache == ticket_) return;
  ticket_ = std::move(cache);
  install();
}

void Credentials::install() {
  if (!account_ || (order_.has_ticket() && ticket_.empty())) return;
  const auto complete = lifetime_.guard([this] {
    complete_ = true;
    events_.on_complete();
  });
  if (!order_.has_ticket()) return complete();
  tickets_.install(wire::to_model(order_.run()), order_.program().job_id(), *account_, ticket_,
                   complete);
}

void Credentials::destroy() {
  lifetime_.renew();
  if (order_.has_ticket()) tickets_.destroy(wire::to_model(order_.run()));
}

}  // namespace sublet::hostd
