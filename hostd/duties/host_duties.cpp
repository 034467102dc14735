#include "hostd/duties/host_duties.hpp"

#include <algorithm>

#include "common/driver/host_mounts.hpp"
#include "common/os/log.hpp"
#include "hostd/duties/host_state.hpp"

namespace sublet::hostd {
namespace {

// Both within the time for which Host::tear_down waits.
constexpr Seconds longest_last_epilogue{30};
constexpr Seconds patience_for_last_removals{50};
constexpr Seconds patience_for_reboot_command{120};

}  // namespace

HostDuties::State::State(wire::EventLoop& event_loop, const os::Path& state, DutyConfig duties,
                         wire::Callback on_change)
    : loop(event_loop),
      config(std::move(duties)),
      script_folders(state / "scripts"),
      health(loop, config, on_change),
      scratch(loop, config.scratch, state / "scratch", std::move(on_change)),
      patience(loop) {}

void HostDuties::State::clear_away(const std::set<RunId>& runs) {
  std::error_code missing;
  for (const auto& folder : std::filesystem::directory_iterator(script_folders, missing)) {
    const std::string name = folder.path().filename();
    if (std::ranges::none_of(runs, [&](RunId run) { return to_string(run) == name; }))
      orphans.try_emplace(name, loop, config, folder.path());
  }
  for (auto& [name, scripts] : orphans) {
    scripts.run_epilogue({}, [this, ended = name] {
      orphans.erase(ended);
      if (orphans.empty()) scratch.remove_unclaimed();
    });
  }
  if (orphans.empty()) scratch.remove_unclaimed();
}

HostDuties::HostDuties(wire::EventLoop& loop, const os::Path& state, const HostConfig& config,
                       wire::Callback on_change)
    : state_(std::make_unique<State>(loop, state, config.duties, std::move(on_change))) {}

HostDuties::~HostDuties() = default;

void HostDuties::start(const std::set<RunId>& runs) {
  state_->clear_away(runs);
  state_->scratch.start();
  state_->health.start();
}

void HostDuties::tear_down(const std::set<RunId>& runs) {
  Seconds& limit = state_->config.prologue_timeout;
  limit = std::min(limit, longest_last_epilogue);
  state_->patience.start(patience_for_last_removals, [this] { state_->has_given_up = true; });
  state_->clear_away(runs);
}

bool HostDuties::is_idle() const {
  return state_->orphans.empty() && (state_->has_given_up || !state_->scratch.is_removing());
}

void HostDuties::reboot(const std::function<void(const std::string&)>& done) {
  if (state_->rebooter.is_running()) return done("");
  const os::Path& chosen = state_->config.reboot_command;
  const os::Path program = chosen.empty() ? "/sbin/reboot" : chosen;
  log::warning("rebooting the machine with {}", program.string());
  state_->rebooter.start(
      {.arguments = {program}, .limit = patience_for_reboot_command},
      [done, program](const os::ScriptResult& result) {
        // The shutdown may kill it.
        const bool has_failed =
            !result.failure.empty() && !result.failure.starts_with("died of signal");
        done(has_failed ? fmt::format("{} {}", program.string(), describe_failure(result)) : "");
      });
}

void HostDuties::add_to(driver::SlotSpec& spec) const {
  const os::Path& root = state_->scratch.root();
  const auto holds_it = [&root](const os::Path& folder) { return driver::is_within(root, folder); };
  if (!root.empty() && std::ranges::none_of(spec.shared_folders, holds_it))
    spec.shared_folders.push_back(root);
}

void HostDuties::add_to(pb::HostDescription& description) const {
  description.set_scratch(state_->scratch.size());
}

void HostDuties::add_to(pb::Gauges& gauges) const {
  gauges.set_scratch(state_->scratch.capacity());
  gauges.set_illness(state_->health.illness());
}

}  // namespace sublet::hostd
