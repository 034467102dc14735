#pragma once

#include "web/call.hpp"

namespace sublet::web {

// In the order of pb::Survey::Holder.
constexpr std::array<std::string_view, 6> holder_names{"idle", "owner",  "guests",
                                                       "jobs", "closed", "down"};

// All hosts, by name. It is the same for every user whom the server admits.
pb::Survey take_survey(const Session& session, bool with_words);

struct Totals {
  std::uint64_t hosts = 0;
  std::array<std::uint64_t, holder_names.size()> hosts_by_holder{};
  // Each unit counts once. Those of a closed host that have no job are unavailable.
  std::uint64_t cpus = 0;
  std::uint64_t owners_cpus = 0;
  std::uint64_t guests_cpus = 0;
  std::uint64_t others_cpus = 0;
  std::uint64_t free_cpus = 0;
  std::uint64_t unavailable_cpus = 0;
  std::uint64_t gpus = 0;
  std::uint64_t busy_gpus = 0;
  std::uint64_t broken_gpus = 0;

  void add(const pb::Survey::Host& host);
  std::vector<std::pair<std::string_view, std::uint64_t>> cpus_by_use() const;
  std::vector<std::pair<std::string_view, std::uint64_t>> gpus_by_use() const;
};

// Shares a large cluster's survey among those who ask at about the same time, so that however many
// look, it takes a twentieth of the server's time at most. A small cluster's is always fresh.
class Surveyor {
 public:
  std::shared_ptr<const pb::Survey> latest(const Session& session);

 private:
  std::mutex mutex_;
  std::shared_ptr<const pb::Survey> latest_;
  std::chrono::steady_clock::time_point stale_at_;
};

}  // namespace sublet::web
