#include "web/surveyor.hpp"

namespace sublet::web {
namespace {

constexpr int pause_for_each_unit_of_work = 20;
constexpr Seconds longest_pause{5};

}  // namespace

pb::Survey take_survey(const Session& session, bool with_words) {
  pb::Survey whole;
  pb::WebCall call;
  call.mutable_survey()->set_with_words(with_words);
  do {
    pb::WebAnswer answer = session.ask(call);
    pb::Survey& page = *answer.mutable_survey();
    for (pb::Survey::Host& host : *page.mutable_hosts()) *whole.add_hosts() = std::move(host);
    for (const auto& [state, count] : page.slots()) (*whole.mutable_slots())[state] += count;
    call.mutable_survey()->set_cursor(page.cursor());
  } while (!call.survey().cursor().empty());
  return whole;
}

// While a guest is being stopped, its CPUs are the owner's already.
void Totals::add(const pb::Survey::Host& host) {
  ++hosts;
  ++hosts_by_holder.at(host.holder());
  cpus += host.cpus();
  std::uint32_t left = host.cpus();
  const auto take = [&left](std::uint32_t wanted) {
    const std::uint32_t taken = std::min(left, wanted);
    left -= taken;
    return taken;
  };
  if (host.holder() != pb::Survey::DOWN) {
    const bool is_claimed = host.holder() == pb::Survey::OWNER && host.owners_cpus() == 0;
    owners_cpus += take(is_claimed ? left : host.owners_cpus());
    others_cpus += take(host.others_cpus());
    guests_cpus += take(host.guests_cpus());
    if (!host.is_closed()) free_cpus += take(left);
  }
  unavailable_cpus += left;
  gpus += host.gpus();
  busy_gpus += host.busy_gpus();
  broken_gpus += host.broken_gpus();
}

std::vector<std::pair<std::string_view, std::uint64_t>> Totals::cpus_by_use() const {
  return {{"owner", owners_cpus},
          {"guests", guests_cpus},
          {"jobs", others_cpus},
          {"free", free_cpus},
          {"unavailable", unavailable_cpus}};
}

std::vector<std::pair<std::string_view, std::uint64_t>> Totals::gpus_by_use() const {
  return {
      {"busy", busy_gpus}, {"free", gpus - busy_gpus - broken_gpus}, {"unavailable", broken_gpus}};
}

std::shared_ptr<const pb::Survey> Surveyor::latest(const Session& session) {
  constexpr int many_hosts = 500;
  const std::scoped_lock lock(mutex_);
  const auto start = std::chrono::steady_clock::now();
  if (latest_ && latest_->hosts_size() > many_hosts && start < stale_at_) return latest_;
  latest_ = std::make_shared<const pb::Survey>(take_survey(session, false));
  const auto end = std::chrono::steady_clock::now();
  stale_at_ = end + std::min<std::chrono::nanoseconds>(pause_for_each_unit_of_work * (end - start),
                                                       longest_pause);
  return latest_;
}

}  // namespace sublet::web
