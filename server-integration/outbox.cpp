#include "server-integration/outbox.hpp"

#include "common/os/log.hpp"

namespace sublet::server {

Outbox::Outbox(wire::EventLoop& loop, Store& store, const Batch& batch, Events events)
    : store_(store), events_(std::move(events)), committer_(loop, store, [this] { on_trouble(); }) {
  for (const auto& [name, host] : batch.hosts()) stored_leases_[name] = host.description.lease_ms();
}

void Outbox::commit(Changes changes, std::vector<HostOrder> orders, wire::Callback then) {
  Parcel& parcel = parcels_.emplace_back(Parcel{std::move(orders)});
  for (const auto& [number, contents] : changes.new_jobs) parcel.new_jobs.push_back(number);
  for (const auto& [name, host] : changes.hosts)
    parcel.leases.emplace_back(name, host ? host->lease_ms() : 0);
  if (!committer_.trouble().empty()) send_early(parcel);
  // Or every ping and every listing would leave something here while the store is full.
  if (changes.empty() && parcel.orders.empty() && !then) return parcels_.pop_back();
  committer_.commit(std::move(changes), [this, then = std::move(then)] {
    const Parcel stored = std::move(parcels_.front());
    parcels_.pop_front();
    for (const auto& [host, length] : stored.leases) stored_leases_[host] = length;
    for (const HostOrder& order : stored.orders) events_.send(order);
    if (then) then();
  });
}

wire::Callback Outbox::hold(pb::Reply reply, Respond respond, bool changes_nothing) {
  HeldReply held{std::move(reply), std::move(respond), changes_nothing};
  if (!committer_.trouble().empty() && store_.is_ours()) {
    answer_early(held);
    return {};
  }
  replies_[++last_reply_] = std::move(held);
  return [this, id = last_reply_] {
    if (const auto stored = replies_.extract(id))
      stored.mapped().respond(std::move(stored.mapped().reply));
  };
}

std::string Outbox::trouble() const {
  if (committer_.trouble().empty()) return "";
  return fmt::format(
      "the server's disk is full ({}), so it takes no new jobs or changes until an administrator "
      "frees some space; running jobs carry on",
      committer_.trouble());
}

void Outbox::on_trouble() {
  refused_.clear();
  if (committer_.trouble().empty()) {
    log::info("the store has room again");
    return events_.on_trouble(refused_);
  }
  log::write(log::Level::warning, trouble());
  for (Parcel& parcel : parcels_) {
    refused_.insert(parcel.new_jobs.begin(), parcel.new_jobs.end());
    send_early(parcel);
  }
  events_.on_trouble(refused_);
  for (const auto& [id, held] : std::exchange(replies_, {})) answer_early(held);
}

// A lease keeps jobs running, and follows the discards as ever. A hold follows from reports alone.
void Outbox::send_early(Parcel& parcel) {
  if (!store_.is_ours()) return;
  std::erase_if(parcel.orders, [this](const HostOrder& order) {
    const pb::ToHost& message = order.message;
    if (!message.has_lease() && !message.has_discard() && !message.has_hold() &&
        !message.has_owners())
      return false;
    HostOrder early = order;
    if (message.has_lease()) {
      const std::uint64_t longest = stored_leases_[order.host];
      if (longest == 0) return false;
      early.message.mutable_lease()->set_length_ms(std::min(message.lease().length_ms(), longest));
    }
    events_.send(early);
    return true;
  });
}

void Outbox::answer_early(const HeldReply& held) const {
  if (const auto job = parse_job_reference(held.reply.job_id()))
    return held.respond(refused_.contains(job->number) ? refusal(Fault::no_room, trouble())
                                                       : held.reply);
  if (held.changes_nothing || held.reply.fault() != 0) return held.respond(held.reply);
  held.respond(
      refusal(Fault::no_room, trouble() + ". Check then whether this request has taken effect"));
}

}  // namespace sublet::server
