// Random clusters and jobs, run through the simulator. What the scheduler promises and says is
// checked against what then happens, and against sums made here.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>
#include <regex>

#include "common/model/text.hpp"
#include "scheduler-hooks/explanation.hpp"
#include "scheduler-hooks/simulation/world.hpp"

namespace sublet::simulation {
namespace {

using namespace std::chrono_literals;
using scheduler::Explanation;
using scheduler::HostView;

class RandomScenario : public Scenario {
 public:
  explicit RandomScenario(unsigned seed) : random_(seed) {
    for (unsigned index = between(1, 5); index > 0; --index) {
      machines.push_back({fmt::format("n{}", index),
                          2 * between(1, 4),
                          between(2, 8) * gibibyte,
                          between(0, 2),
                          {between(0, 2) == 0 ? "fast" : "slow"}});
    }
    Seconds time = 1000h;
    for (unsigned count = 40; count > 0; --count) {
      const Seconds walltime = 1min * between(1, 120);
      jobs.push_back({time += 1min * between(0, 6),
                      1s * between(1, walltime.count()),
                      walltime,
                      {request()},
                      fmt::format("user{}", between(1, 4))});
      if (!jobs.back().parts[0].divisible && between(0, 9) == 0) jobs.back().parts.push_back({});
    }
    policy.reserve_after = 10min * between(0, 6);
    policy.ageing_time = 10min * between(1, 12);
    if (seed % 11 < 4) policy.max_weighed_hosts = 0;
  }

  unsigned between(unsigned least, std::int64_t most) {
    return std::uniform_int_distribution<unsigned>(least, static_cast<unsigned>(most))(random_);
  }

 private:
  NodeRequest request() {
    NodeRequest part{between(0, 3) == 0 ? between(2, 3) : 1,
                     {between(1, 4), between(0, 3) * gibibyte, between(0, 9) == 0,
                      between(0, 4) == 0 ? 1U : 0U}};
    if (between(0, 5) == 0) (between(0, 1) == 0 ? part.required : part.excluded) = {"fast"};
    if (between(0, 5) == 0) part = {.demand = {between(1, 12)}, .divisible = true};
    return part;
  }

  std::mt19937 random_;
};

// Returns how many promises it has checked.
std::size_t expect_promises_kept(const Scenario& scenario, bool tentative_too) {
  World world(scenario);
  std::map<JobNumber, Time> promised;
  while (world.step()) {
    for (const auto& [job, reservation] : world.scheduler().reservations().all()) {
      if (!reservation.is_firm && !tentative_too) continue;
      Time& earliest = promised.try_emplace(job, reservation.start).first->second;
      earliest = std::min(earliest, reservation.start);
    }
  }
  const Outcome outcome = world.outcome();
  const bool has_owners = !scenario.machines[0].owner.empty();
  for (const auto& [job, time] : promised) {
    const JobResult& result = outcome.jobs[job - 1];
    if (has_owners && !result.is_owners) continue;
    EXPECT_LE(Time(result.started).count(), time.count()) << "job " << job;
  }
  for (const JobResult& result : outcome.jobs) {
    EXPECT_THAT(result.refusal, testing::Not(testing::HasSubstr("never started")));
    EXPECT_EQ(result.waited_for_guests, 0s);
  }
  return promised.size();
}

TEST(SchedulerProperty, NoJobStartsLaterThanItsFirmReservation) {
  std::size_t promises = 0;
  for (unsigned seed = 0; seed < 1500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomScenario scenario(seed);
    if (seed % 5 == 0) scenario.policy.kind = scheduler::Policy::Kind::easy;
    promises += expect_promises_kept(scenario, false);
  }
  EXPECT_GT(promises, 5000);
}

// When age alone counts, nobody can get ahead of the first in line.
TEST(SchedulerProperty, NoJobFromBehindDelaysTheFirstInLine) {
  std::size_t promises = 0;
  for (unsigned seed = 0; seed < 500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomScenario scenario(seed);
    scenario.policy = {.size_weight = 0,
                       .fairshare_weight = 0,
                       .group_fairshare_weight = 0,
                       .reservation_depth = 0};
    for (Job& job : scenario.jobs) job.user = std::to_string(&job - scenario.jobs.data());
    promises += expect_promises_kept(scenario, true);
  }
  EXPECT_GT(promises, 2000);
}

TEST(SchedulerProperty, NoGuestDelaysAnOwner) {
  for (unsigned seed = 0; seed < 500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomScenario scenario(seed);
    scenario.preempt = seed % 2 == 0 ? PreemptMode::freeze : PreemptMode::requeue;
    scenario.sharing = seed % 3 == 0 ? Sharing::whole : Sharing::split;
    scenario.swap = scenario.between(0, 1) * (100 * gibibyte);
    scenario.policy.move_after = 5min;
    for (Machine& machine : scenario.machines)
      machine.owner = std::to_string(scenario.between(1, 2));
    for (Job& job : scenario.jobs) job.owner = std::to_string(scenario.between(0, 3));
    expect_promises_kept(scenario, false);
  }
}

// With one host each, since among several an owner goes where the fewest guests are.
TEST(SchedulerProperty, OwnersStartExactlyAsIfTheyLentNothing) {
  for (unsigned seed = 0; seed < 500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomScenario scenario(seed);
    scenario.preempt = seed % 2 == 0 ? PreemptMode::freeze : PreemptMode::requeue;
    scenario.sharing = seed % 3 == 0 ? Sharing::whole : Sharing::split;
    scenario.policy.fairshare_weight = scenario.policy.group_fairshare_weight = 0;
    // Guests' events would only make the scheduler notice an owner's age sooner.
    scenario.policy.size_weight = 0;
    scenario.policy.reserve_after = 0s;
    for (Machine& machine : scenario.machines) machine.owner = machine.name;
    for (Job& job : scenario.jobs) job.owner = fmt::format("n{}", scenario.between(0, 3));
    const Outcome lent = simulate(scenario);
    scenario.lends = false;
    const Outcome kept = simulate(scenario);
    for (std::size_t index = 0; index < lent.jobs.size(); ++index) {
      if (!lent.jobs[index].is_owners) continue;
      EXPECT_EQ(lent.jobs[index].started.count(), kept.jobs[index].started.count()) << index;
    }
  }
}

TEST(SchedulerProperty, RatiosHoldAndEveryJobThatCanRunDoes) {
  for (unsigned seed = 0; seed < 1500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomScenario scenario(seed);
    const auto hosts = static_cast<unsigned>(scenario.machines.size());
    const unsigned least = scenario.between(0, hosts - 1);
    const unsigned most = scenario.between(1, hosts);
    scenario.images = {{"usual", {HostShare{least}}}, {"rare", {{}, HostShare{most}}}, {"other"}};
    scenario.policy.max_installing_nodes = scenario.between(1, 5);
    if (seed % 2 == 0 && least > 0) scenario.images[0].ratio.at_most = HostShare{least};
    if (seed % 7 == 0) scenario.policy.kind = scheduler::Policy::Kind::easy;
    for (Job& job : scenario.jobs) {
      if (scenario.between(0, 5) > 0) job.image = scenario.images[scenario.between(0, 2)].name;
    }
    World world(scenario);
    for (int steps = 0; world.step(); ++steps) {
      ASSERT_LT(steps, 10'000);
      EXPECT_LE(world.sample().hosts_by_image[0], scenario.images[0].ratio.most_of(hosts));
      EXPECT_LE(world.sample().hosts_by_image[1], most);
      EXPECT_LE(world.scheduler().cluster().mix.booting, scenario.policy.max_installing_nodes);
      // With no room above its minimum, an image can move only by stopping first.
      if (!scenario.images[0].ratio.at_most &&
          world.sample().time > scenario.jobs[0].submitted + 3h) {
        EXPECT_GE(world.sample().hosts_by_image[0], least);
      }
    }
    for (const JobResult& result : world.outcome().jobs)
      EXPECT_THAT(result.refusal, testing::Not(testing::HasSubstr("never started")));
  }
}

bool suits(const Machine& machine, const NodeRequest& part) {
  const auto has = [&machine](auto& word) { return machine.properties[0] == word; };
  return std::ranges::all_of(part.required, has) && std::ranges::none_of(part.excluded, has) &&
         (part.divisible ||
          (part.demand.cpus <= machine.cpus && part.demand.memory <= machine.memory &&
           part.demand.gpus <= machine.gpus));
}

// Whether the words are true of the host, for that part of a job.
bool holds_for(const std::string& cause, const HostView& host, Demand wanted, JobNumber job) {
  Demand used{0};
  for (const scheduler::Occupant& occupant : host.occupants) {
    used.cpus += occupant.demand.cpus;
    used.memory += occupant.demand.memory;
    used.gpus += occupant.demand.gpus;
    used.exclusive |= occupant.demand.exclusive;
  }
  const std::map<std::string, bool> facts{
      {"has too few free CPUs", used.cpus + wanted.cpus > host.load.cpus},
      {"has too little free memory", used.memory + wanted.memory > host.load.memory},
      {"has too few free GPUs", used.gpus + wanted.gpus > host.cards},
      {"is in use, and one of the jobs wants the host to itself",
       used.exclusive || (wanted.exclusive && used.cpus > 0)}};
  if (facts.contains(cause)) return facts.at(cause);
  if (std::ranges::any_of(facts, [](auto& fact) { return fact.second; })) return false;
  return cause == "has room, but the job needs more nodes" ||
         (host.booking && host.booking->job != job &&
          cause == fmt::format("is reserved for job {}", host.booking->job));
}

void expect_true(const Explanation& found, const Scenario& scenario,
                 const scheduler::ClusterView& cluster, JobNumber job) {
  const std::vector<NodeRequest>& parts = scenario.jobs[job - 1].parts;
  EXPECT_TRUE(found.can_run);
  for (std::size_t index = 0; index < parts.size(); ++index) {
    std::size_t left = found.parts[index].nodes;
    for (const Explanation::Cut& cut : found.parts[index].cuts) left -= cut.rules_out;
    EXPECT_EQ(left, std::ranges::count_if(scenario.machines, [&](auto& machine) {
                return suits(machine, parts[index]);
              }));
  }
  static const std::regex clause(R"( ?(n\d)(?: \(like (\d+) more\))? (.*))");
  for (const std::string_view text : split(found.reason, ';')) {
    std::match_results<std::string_view::const_iterator> words;
    ASSERT_TRUE(std::regex_match(text.begin(), text.end(), words, clause)) << found.reason;
    const auto is_such = [&](const Machine& machine) {
      return std::ranges::any_of(parts, [&](const NodeRequest& part) {
        return suits(machine, part) && holds_for(words[3], cluster.hosts.at(machine.name),
                                                 part.divisible ? Demand() : part.demand, job);
      });
    };
    EXPECT_TRUE(is_such(*std::ranges::find(scenario.machines, words[1].str(), &Machine::name)))
        << found.reason;
    EXPECT_GT(std::ranges::count_if(scenario.machines, is_such),
              parse_unsigned(words[2].str()).value_or(0))
        << found.reason;
  }
}

// When the last job would start, if it were deleted a second after it came and submitted anew.
Time start_if_resubmitted(Scenario scenario, const scheduler::Shape& shape) {
  const JobNumber deleted = scenario.jobs.size();
  Job again = scenario.jobs.back();
  again.submitted += 1s;
  again.parts = shape.parts;
  again.run_time = again.walltime = shape.walltime;
  scenario.jobs.push_back(again);
  World world(scenario);
  while (world.step() && world.sample().time < again.submitted - 1s) continue;
  scheduler::Scheduler& scheduler = world.scheduler();
  scheduler.withdraw(deleted, 0, *scheduler.lanes().lane_of(deleted)->shape);
  while (world.step() && scheduler.lanes().lane_of(deleted + 1) != nullptr) continue;
  return world.sample().time;
}

// The jobs use all of their walltimes, and the questions come after the last has arrived, as a
// forecast assumes.
TEST(SchedulerProperty, WhyTellsTheTruth) {
  std::size_t reasons = 0;
  std::size_t advices = 0;
  for (unsigned seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomScenario scenario(seed);
    scenario.policy.max_weighed_hosts = scheduler::Policy().max_weighed_hosts;
    for (Job& job : scenario.jobs) job.run_time = job.walltime;
    scenario.jobs.back().submitted += 1s;
    const Outcome outcome = simulate(scenario);
    World world(scenario);
    while (world.step() && world.sample().time < scenario.jobs.back().submitted) continue;
    world.scheduler().advance(scenario.jobs.back().submitted + 1s);
    for (JobNumber job = scenario.jobs.size(); job > 0; job -= 5) {
      SCOPED_TRACE(job);
      if (world.scheduler().lanes().lane_of(job) == nullptr) continue;
      const Explanation found = explain(world.scheduler(), job, {}, [] { return false; });
      expect_true(found, scenario, world.scheduler().cluster(), job);
      EXPECT_EQ(found.expected_start.value().count(), Time(outcome.jobs[job - 1].started).count());
      ++reasons;
      if (job < scenario.jobs.size() || !found.advice) continue;
      EXPECT_EQ(
          start_if_resubmitted(static_cast<const Scenario&>(scenario), found.advice->shape).count(),
          found.advice->start.count());
      EXPECT_LT(found.advice->start, found.expected_start);
      ++advices;
    }
  }
  EXPECT_GT(reasons, 500);
  EXPECT_GT(advices, 50);
}

}  // namespace
}  // namespace sublet::simulation
