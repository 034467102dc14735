// A cluster that counts as large, held against the same one with every host weighed.
#include <random>
#include <utility>

#include "scheduler-hooks/shortlist.hpp"
#include "tests/scheduling/scheduling.hpp"

namespace sublet::scheduler {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

class LargeCluster : public Scheduling {
 protected:
  void SetUp() override {
    Scheduling::SetUp();
    set("max_weighed_hosts", "0");
  }

  unsigned below(unsigned limit) { return static_cast<unsigned>(random_() % limit); }

  void add_random_host(const std::string& name) {
    HostView host{name,
                  {below(2) == 0 ? Sharing::whole : Sharing::split, 2U << below(3),
                   ((2 + below(3)) * gibibyte) + (below(4) * mebibyte)}};
    host.cards = host.load.gpus = below(4) == 0 ? 2 : 0;
    const std::vector<std::string> properties{below(3) == 0 ? "fast" : "slow"};
    const bool is_lent = below(2) == 0;
    host.nodes = {{name + "-a", is_lent ? "owner" : "", properties}, {name + "-b", "", properties}};
    host.load.slots = {{is_lent ? Priority::high : Priority::normal, true},
                       {is_lent ? Priority::low : Priority::normal, below(10) > 0}};
    scheduler.set_host(host);
  }

  NodeRequest random_part() {
    NodeRequest part{
        below(4) == 0 ? 1 + below(12) : 1,
        {1 + below(6), below(5) * (gibibyte + mebibyte), below(10) == 0, below(8) == 0 ? 1U : 0U}};
    const std::string word = below(2) == 0 ? "fast" : fmt::format("N{}", below(hosts));
    if (below(4) == 0) (below(2) == 0 ? part.required : part.excluded) = {word};
    return part;
  }

  Shape random_shape() {
    Shape shape = job(1, 10min * (1 + below(20)), fmt::format("user{}", below(5)),
                      below(5) == 0 ? "owner" : "batch");
    shape.parts = {random_part()};
    if (below(8) == 0) shape.parts.push_back(random_part());
    if (below(8) == 0) {
      const unsigned cpus = 1 + below(60);
      shape.parts = {
          {.demand = {cpus, Bytes{cpus} * below(3) * 300 * mebibyte}, .divisible = true}};
    }
    return shape;
  }

  static constexpr unsigned hosts = 60;

 private:
  std::mt19937 random_{hosts};  // NOLINT(bugprone-random-generator-seed): to be repeatable
};

TEST_F(LargeCluster, FindsRoomWheneverWeighingEveryHostWould) {
  for (unsigned host = 0; host < hosts; ++host) add_random_host(fmt::format("n{}", host));
  scheduler.set_windows({{"rack", now + 90min, now + 1000h, {"n1", "n2", "n3", "n4", "n5"}}});
  scheduler.set_account("user0", "n7", false);
  std::vector<JobNumber> running;
  std::map<std::pair<bool, bool>, int> cases;
  for (JobNumber number = 1; number <= 600 && !HasFailure(); ++number) {
    SCOPED_TRACE(number);
    const SharedShape shape = scheduler.intern(random_shape());
    Scheduler whole = scheduler;
    whole.set_policy({});
    const auto verdict_of = [&](const Scheduler& each) {
      const ClusterView& cluster = each.cluster();
      const Applicant applicant{number, shape, cluster.precedence_of(*shape)};
      return std::pair(!why_never(cluster, *shape),
                       plan_at(cluster, applicant, each.siting_of(shape), now, {}).has_value());
    };
    const auto verdict = verdict_of(whole);
    EXPECT_EQ(verdict_of(scheduler), verdict);
    ++cases[verdict];
    if (verdict.second || (verdict.first && below(20) == 0))
      scheduler.enqueue(number, 0, shape, now);
    for (const Placement& placement : scheduler.schedule().placements)
      running.push_back(placement.job);
    if (running.size() > 50) {
      std::swap(running[below(50)], running.back());
      end(running.back());
      running.pop_back();
    }
    if (number % 50 == 0) add_random_host(fmt::format("late{}", number));
  }
  for (const auto& kind : {std::pair(true, true), {true, false}, {false, false}})
    EXPECT_GT(cases[kind], 50);
}

TEST_F(LargeCluster, WeighsOnlyAFewHostsAndTakesTheBestFit) {
  for (int host = 0; host < 200; ++host) add_plain_hosts({fmt::format("n{}", host)}, 8);
  enqueue(1, asking({{"nodes", "n150:ppn=5"}}));
  enqueue(2, asking({{"nodes", "n170:ppn=6"}}));
  EXPECT_EQ(schedule(), "1@n150 2@n170");
  const SharedShape shape = scheduler.intern(job(2, 1h));
  const Applicant applicant{3, shape};
  Room room(scheduler.cluster(), applicant, now, {});
  EXPECT_LT(
      vacancies(scheduler.cluster(), *shape, scheduler.siting_of(shape), room).parts[0].size(), 8);
  enqueue(3, *shape);
  EXPECT_EQ(schedule(), "3@n170");
}

TEST_F(LargeCluster, SendsAnOwnerWhereNoGuestIs) {
  for (JobNumber host = 1; host <= 40; ++host) {
    add_lent_host(fmt::format("n{}", host));
    if (host != 33) enqueue(host, asking({{"nodes", fmt::format("n{}", host)}}));
  }
  schedule();
  enqueue(100, job(1, 1h, "ann", "owner"));
  EXPECT_EQ(schedule(), "100@n33-own");
}

TEST_F(LargeCluster, ReservesTheHostsThatEmptyFirstAndBackfillsOnlyWhatEndsInTime) {
  for (JobNumber host = 1; host <= 40; ++host) {
    add_plain_hosts({fmt::format("n{}", host)});
    Shape filler = asking({{"nodes", fmt::format("n{}:ppn={}", host, host == 25 ? 1 : 2)}});
    filler.walltime = host == 25 || host == 31 ? 2h : 9h;
    enqueue(host, filler);
  }
  schedule();
  set("reserve_after", "0");
  Shape wide = asking({{"nodes", "2:ppn=2"}});
  wide.walltime = 1h;
  enqueue(100, wide);
  EXPECT_EQ(schedule(), "");
  EXPECT_THAT(scheduler.reservations().find(100)->hosts, testing::ElementsAre("n25", "n31"));
  set("reserve_after", "100:00:00");
  set("size_weight", "0");
  enqueue(101, job(1, 3h, "ann"));
  enqueue(102, job(1, 4h, "ann"));
  enqueue(103, job(1, 1h, "ann"));
  EXPECT_EQ(schedule(), "103@n25");
  EXPECT_THAT(why(101), HasSubstr("(for one) has too few free CPUs"));
}

TEST_F(LargeCluster, ServesOwnersAtOnceAndOthersInSlices) {
  for (int host = 0; host < 100; ++host) add_lent_host(fmt::format("n{}", host));
  for (JobNumber number = 1; number <= 150; ++number)
    enqueue(number, job(1, 1h, fmt::format("user{}", number % 3)));
  EXPECT_THAT(scheduler.schedule(Effort::owners).placements, testing::IsEmpty());
  enqueue(200, job(2, 1h, "ann", "owner"));
  EXPECT_EQ(scheduler.schedule(Effort::owners).placements.size(), 1);
  std::vector<std::size_t> slices;
  while (scheduler.is_due()) slices.push_back(scheduler.schedule(Effort::slice).placements.size());
  EXPECT_THAT(slices, testing::ElementsAre(64, 64, 22));
}

TEST_F(LargeCluster, KeepsTheOrderOfFairShareAndOfAUsersPriorities) {
  add_plain_hosts({"n"}, 1);
  enqueue(1, job(1, 1h, "heavy"));
  EXPECT_EQ(schedule(), "1@n");
  enqueue(2, job(1, 1h, "heavy"));
  enqueue(3, job(1, 1h, "light"));
  enqueue(4, job(1, 2h, "light"), 5);
  JobNumber last = 1;
  wait(1h);
  for (const JobNumber next : {4, 3, 2}) {
    end(std::exchange(last, next));
    EXPECT_EQ(schedule(), fmt::format("{}@n", next));
  }
}

TEST_F(LargeCluster, ForgetsAHostThatHasGone) {
  add_plain_hosts({"small"}, 2);
  add_plain_hosts({"big"}, 8);
  EXPECT_EQ(why_never(scheduler.cluster(), job(8, 1h)), std::nullopt);
  scheduler.remove_host("big");
  EXPECT_THAT(why_never(scheduler.cluster(), job(8, 1h)).value(), HasSubstr("would do has 2"));
  EXPECT_EQ(scheduler.cluster().totals.cpus, 2);
}

}  // namespace
}  // namespace sublet::scheduler
