#include "hostd/duties/run_duties.hpp"

#include <algorithm>

#include "common/os/log.hpp"
#include "common/wire/convert.hpp"
#include "common/wire/poller.hpp"
#include "hostd/duties/host_state.hpp"

namespace sublet::hostd {
namespace {

using namespace std::chrono_literals;

// For making the directory. A job that has asked for no scratch space then starts without.
constexpr Seconds patience_with_claim = 30s;
constexpr Seconds patience_without_claim = 2s;
constexpr Seconds patience_for_removal = 5min;

// The same on all of a job's nodes, and unlike that of any other cluster's job.
std::string scratch_name(const pb::Start& order) {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const unsigned char byte : order.program().job_id() + variable_of(order, "PBS_JOBCOOKIE"))
    hash = (hash ^ byte) * 0x100000001b3;
  return fmt::format("job-{}-{:08x}", to_string(wire::to_model(order.run())), hash >> 32);
}

}  // namespace

struct RunDuties::State {
  State(HostDuties::State& duties, const pb::Start& start)
      : host(duties),
        order(start),
        claim(start.demand().scratch()),
        name(scratch_name(start)),
        has_scratch(host.scratch.adopt(name, claim) || !host.scratch.root().empty()),
        scripts(host.loop, host.config,
                host.script_folders / to_string(wire::to_model(start.run()))),
        deadline(host.loop),
        waiting(host.loop) {}

  void make_scratch();
  void on_scratch(const std::string& error);
  void await_others();
  void run_prologue();
  void answer(const std::optional<Objection>& objection) { std::exchange(done, {})(objection); }

  HostDuties::State& host;
  const pb::Start& order;
  Bytes claim;
  std::string name;
  bool has_scratch;
  bool has_tmp = false;
  JobScripts scripts;

  pb::Account account;
  pb::RunReport report;
  std::function<void(const std::optional<Objection>&)> done;
  wire::Lifetime making;
  wire::Timer deadline;
  wire::Poller waiting;
};

void RunDuties::State::make_scratch() {
  deadline.start(claim > 0 ? patience_with_claim : patience_without_claim, [this] {
    on_scratch(fmt::format("{} does not answer", host.scratch.root().string()));
  });
  host.scratch.make(name, claim, account.uid(), account.gid(),
                    making.guard(std::bind_front(&State::on_scratch, this)));
}

void RunDuties::State::on_scratch(const std::string& error) {
  making.renew();
  deadline.cancel();
  has_tmp = error.empty();
  if (!has_tmp && claim > 0) return answer(Objection{false, "no scratch directory: " + error});
  if (!has_tmp)
    log::warning("job {} has no scratch directory: {}", order.program().job_id(), error);
  await_others();
}

// For the space that it needs, and for an epilogue that an earlier attempt of this job is owed.
void RunDuties::State::await_others() {
  const auto may_go_on = [this, attempts = fmt::format("{}.", order.run().job())] {
    const auto is_own = [&](const auto& orphan) { return orphan.first.starts_with(attempts); };
    return std::ranges::none_of(host.orphans, is_own) &&
           (claim == 0 || !host.scratch.awaits_removal());
  };
  waiting.await(may_go_on, host.config.prologue_timeout + patience_for_removal, [this](bool free) {
    free ? run_prologue() : answer(Objection{false, "its scratch space has not come free"});
  });
}

void RunDuties::State::run_prologue() {
  if (!host.has_scripts()) return answer({});
  scripts.run_prologue(
      order, account, report, has_scratch ? host.scratch.path_of(name) : "",
      [this](const os::ScriptResult& result) {
        if (result.failure.empty()) return answer({});
        answer(Objection{result.exit_code == 1, "the prologue " + describe_failure(result)});
      });
}

// The state is missing where there is nothing to do.
RunDuties::RunDuties(HostDuties& host, const pb::Start& order) {
  if (order.has_within()) return;  // the node's run has done them
  if (host.state_->has_scripts() || host.state_->scratch.is_in_use())
    state_ = std::make_unique<State>(*host.state_, order);
}

RunDuties::~RunDuties() = default;

bool RunDuties::has_any() const { return state_ != nullptr; }

void RunDuties::prepare(const pb::Account& account, const pb::RunReport& report,
                        std::function<void(const std::optional<Objection>&)> done) {
  state_->account = account;
  state_->report = report;
  state_->done = std::move(done);
  state_->has_scratch ? state_->make_scratch() : state_->await_others();
}

// The names are set even if the directory could not be made: `rm -r $SCRATCHDIR/*` is in many
// scripts.
void RunDuties::equip(pb::ToAgent::Launch& launch) const {
  if (!state_ || !state_->has_scratch) return;
  wire::Variables& variables = *launch.mutable_program()->mutable_environment();
  const os::Path path = state_->host.scratch.path_of(state_->name);
  for (const char* name : {"SCRATCHDIR", "SCRATCH"}) wire::append(variables, name, path.native());
  if (state_->has_tmp) wire::append(variables, "TMPDIR", (path / "tmp").native());
}

// A file system's own bookkeeping must not end a job that writes just what it asked for.
std::optional<std::string> RunDuties::excess() const {
  if (!state_ || state_->claim == 0) return {};
  const Bytes used = state_->host.scratch.used(state_->name);
  if (used <= state_->claim + state_->claim / 100 + 64 * kibibyte) return {};
  return fmt::format("scratch {} exceeded limit {}", approximate_size(used),
                     format_size(state_->claim));
}

void RunDuties::conclude(const pb::RunReport& result, wire::Callback done) {
  State& state = *state_;
  state.making.renew();
  state.deadline.cancel();
  state.waiting.cancel();
  state.host.scratch.doom(state.name);
  state.scripts.run_epilogue(result, [&state, done = std::move(done)] {
    state.host.scratch.remove(state.name);
    done();
  });
}

}  // namespace sublet::hostd
