#include "hostd/slot.hpp"

#include <google/protobuf/io/coded_stream.h>

#include "common/os/log.hpp"
#include "common/os/machine.hpp"
#include "common/wire/convert.hpp"

namespace sublet::hostd {
namespace {

using namespace std::chrono_literals;
using driver::Pace;

constexpr Seconds first_backoff = 5s;
constexpr Seconds longest_backoff = 10min;
constexpr std::size_t console_lines_in_a_reason = 8;

// The root of a user's own machine can speak as its agent. What it says goes into messages to the
// server, which hangs up on one that is too large, and into everybody's listings.
constexpr std::size_t longest_reason = 4 * kibibyte;
constexpr std::size_t longest_console_in_a_reason = 2 * kibibyte;
constexpr Bytes largest_request = wire::largest_message - mebibyte;
constexpr Bytes largest_report = 4 * mebibyte;

// Before it is parsed, since a list of empty runs takes fifty times its size in memory.
bool is_only_a_job_call(std::string_view bytes) {
  constexpr std::uint32_t with_length = 2;
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                               static_cast<int>(bytes.size()));
  std::uint32_t length = 0;
  return input.ReadTag() == (pb::FromAgent::kJobCallFieldNumber << 3 | with_length) &&
         input.ReadVarint32(&length) && length == bytes.size() - input.CurrentPosition();
}

// Fields that we do not know would travel along, and come back with the reply.
pb::JobCall known_fields_of(pb::JobCall& call) {
  pb::JobCall known;
  *known.mutable_run() = wire::to_message(wire::to_model(call.run()));
  known.set_id(call.id());
  known.set_uid(call.uid());
  known.mutable_message()->swap(*call.mutable_message());
  return known;
}

void shorten(std::string& reason) { reason.resize(std::min(reason.size(), longest_reason)); }

// Nothing for what no agent would say.
std::optional<pb::FromAgent> read_report(const std::string& bytes) {
  pb::FromAgent report;
  if ((bytes.size() > largest_report && !is_only_a_job_call(bytes)) ||
      !report.ParseFromString(bytes) || report.job_call().message().size() > largest_request)
    return std::nullopt;
  if (report.has_job_call())
    *report.mutable_job_call() = known_fields_of(*report.mutable_job_call());
  if (report.has_run()) shorten(*report.mutable_run()->mutable_start_failure());
  if (report.has_delivered()) shorten(*report.mutable_delivered()->mutable_error());
  if (!report.has_snapshot()) return report;
  for (pb::AgentRun& run : *report.mutable_snapshot()->mutable_runs())
    shorten(*run.mutable_start_failure());
  return report;
}

void set_marker(const os::Path& marker, bool present) {
  if (present) return os::replace_file(marker, "");
  std::filesystem::remove(marker);
}

}  // namespace

Slot::Slot(wire::EventLoop& loop, SlotConfig config, const os::Path& directory,
           std::unique_ptr<driver::SlotDriver> driver, Events events, Boots boots)
    : loop_(loop),
      config_(std::move(config)),
      disabled_marker_(directory / "stopped"),
      parked_marker_(directory / "frozen"),
      events_(std::move(events)),
      boots_(boots),
      next_backoff_(first_backoff),
      backoff_(loop),
      deadline_(loop),
      link_retry_(loop) {
  take_driver(std::move(driver));
}

void Slot::take_driver(std::unique_ptr<driver::SlotDriver> driver) {
  driver_ = std::move(driver);
  driver_->on_ended = [this](const std::string& why) {
    if (power_ == Power::starting) fail_boot(why);
    if (power_ == Power::up) restart(fmt::format("slot {} died: {}", config_.name, why));
  };
}

std::string Slot::note() const {
  if (power_ != Power::off) return power_ == Power::stopping ? failure_ : driver_->remark();
  if (exists(disabled_marker_)) return "stopped by an administrator";
  return failure_.empty() ? held_off_ : failure_;
}

driver::VirtualMachine* Slot::lasting_machine() const {
  const bool is_leaving = power_ == Power::off || power_ == Power::stopping;
  return boots_ == Boots::on_demand && is_leaving ? nullptr : driver_->machine();
}

void Slot::start() {
  set_power(Power::starting);
  adopt();
}

void Slot::adopt() {
  driver_->adopt(this_boot_.guard([this](driver::Contact contact) {
    if (contact.running) return on_contact(std::move(contact));
    if (!contact.error.empty()) {
      // Not knowing is no reason to end its jobs, until the deadline.
      log::warning("cannot reach slot {}: {}", config_.name, contact.error);
      link_retry_.start(1s, [this] { adopt(); });
      return await_agent();
    }
    if (power_ == Power::starting && booted_by_us_)
      return fail_boot("it ended before its agent answered");
    restart(fmt::format("slot {} died", config_.name));
  }));
}

void Slot::restart(const std::string& why) {
  if (power_ == Power::stopping) return;
  if (power_ == Power::up && !why.empty()) log::warning("{}", why);
  this_boot_.renew();
  drop_link();
  deadline_.cancel();
  set_power(Power::stopping);
  driver_->stop([this, why](const std::string& error) {
    if (!error.empty()) {
      // Its jobs may live, so they must not be started anywhere else yet.
      failure_ = "cannot be stopped: " + error;
      log::warning("slot {} {}", config_.name, failure_);
      events_.on_change();
      return backoff_.start(first_backoff, [this, why] {
        power_ = Power::off;
        failure_.clear();
        restart(why);
      });
    }
    pace_ = Pace::full;
    events_.on_lost(why);
    set_power(Power::off);
    boot_if_due();
  });
}

void Slot::hold_off(const std::string& why) {
  if (std::exchange(held_off_, why) == why) return;
  if (why.empty() && deadline_.pending()) {
    deadline_.cancel();  // the time until now was the owner's
    await_agent();
  }
  boot_if_due();
}

void Slot::set_retiring(bool retiring) {
  retiring_ = retiring;
  if (!retiring || power_ == Power::off) return boot_if_due();
  restart(fmt::format("slot {} is stopped for a reload", config_.name));
}

void Slot::set_enabled(bool enabled) {
  set_marker(disabled_marker_, !enabled);
  if (enabled && power_ == Power::off) backoff_.cancel();
  if (enabled || power_ == Power::off) return boot_if_due();
  restart(fmt::format("slot {} was stopped by an administrator", config_.name));
}

bool Slot::parked() const { return exists(parked_marker_); }

void Slot::set_parked(bool parked) { set_marker(parked_marker_, parked); }

bool Slot::may_boot() const {
  return power_ == Power::off && !backoff_.pending() && held_off_.empty() && !is_withdrawn();
}

void Slot::boot_if_due() {
  if (boots_ == Boots::on_demand) return events_.on_change();
  if (!may_boot()) return;
  // Where every job gets a slot of its own, nothing needs to stand by.
  config_.pool == Pool::all ? set_power(Power::up) : begin_boot();
}

void Slot::boot(std::unique_ptr<driver::SlotDriver> driver) {
  take_driver(std::move(driver));
  begin_boot();
}

void Slot::begin_boot() {
  log::info("booting slot {}", config_.name);
  failure_.clear();
  host_is_to_blame_ = false;
  booted_by_us_ = true;
  set_power(Power::starting);
  await_agent();
  driver_->boot(this_boot_.guard([this](driver::Contact contact) {
    host_is_to_blame_ = !contact.error.empty();
    if (host_is_to_blame_) return fail_boot(contact.error);
    on_contact(std::move(contact));
  }));
}

void Slot::on_contact(driver::Contact contact) {
  if (!contact.running) return fail_boot("it ended before its agent answered");
  if (!driver_->capabilities().has_agent) return on_agentless_contact();
  const auto on_bytes = [this](const std::string& bytes) { on_message(bytes); };
  const auto on_close = [this] {
    drop_link();
    link_retry_.start(10ms, [this] { adopt(); });
  };
  link_.emplace(loop_, std::move(contact.link), driver_->capabilities().framing,
                wire::Channel::Handlers{on_bytes, on_close});
  nonce_ = os::random_number();
  greet();
  if (auto* machine = driver_->machine(); machine != nullptr && !booted_by_us_) {
    // The daemon before us may have died between recording a change and making it.
    machine->set_busy(!runs_.empty());
    set_pace(pace_, [](const std::string&) {});
    if (pace_ == Pace::frozen) set_power(Power::up);  // it cannot answer until it resumes
  }
  await_agent();
}

// Nothing more can be known of such a machine than that it runs.
void Slot::on_agentless_contact() {
  deadline_.cancel();
  if (!booted_by_us_) set_pace(pace_, [](const std::string&) {});
  set_power(Power::up);
}

// A serial line loses what is sent before the guest listens, so there the greeting is repeated.
void Slot::greet() {
  pb::ToAgent order;
  order.mutable_greet()->set_version(wire::base_protocol);
  order.mutable_greet()->set_nonce(nonce_);
  if (pace_ != Pace::frozen || driver_->machine() == nullptr) link_->send(order);
  if (driver_->capabilities().framing == wire::Framing::serial)
    link_retry_.start(200ms, [this] { greet(); });
}

void Slot::await_agent() {
  if (deadline_.pending()) return;
  deadline_.start(config_.boot_timeout, [this] {
    // A machine that an owner has stopped or starved is not to blame.
    if (pace_ != Pace::full || !held_off_.empty()) return await_agent();
    fail_boot(fmt::format("its agent did not answer within {} s", config_.boot_timeout.count()));
  });
}

void Slot::on_message(const std::string& bytes) {
  const std::optional<pb::FromAgent> report = read_report(bytes);
  if (!report) return;
  if (report->has_snapshot()) {
    if (answered_ || report->snapshot().nonce() != nonce_) return;
    on_snapshot(report->snapshot());
  }
  if (answered_) events_.on_report(*report);
}

void Slot::on_snapshot(const pb::FromAgent::Snapshot& snapshot) {
  if (snapshot.version() != wire::base_protocol) {
    return fail_boot(fmt::format("its agent speaks protocol {}", snapshot.version()));
  }
  answered_ = true;
  agent_instance_ = snapshot.instance();
  agent_protocol_ = wire::protocol_of(snapshot);
  link_retry_.cancel();
  deadline_.cancel();
  next_backoff_ = first_backoff;
  if (auto* machine = driver_->machine()) {
    set_clock();
    machine->set_busy(!runs_.empty());
  }
  if (power_ != Power::up) log::info("slot {} is up", config_.name);
  set_power(Power::up);
}

void Slot::fail_boot(const std::string& why) {
  std::string console = os::last_lines(driver_->console_path(), console_lines_in_a_reason);
  console.erase(0, console.size() - std::min(console.size(), longest_console_in_a_reason));
  host_is_to_blame_ |= !driver_->has_tried_root();
  failure_ = console.empty() ? why : fmt::format("{}; its console ends with:\n{}", why, console);
  log::warning("slot {} failed to boot: {}", config_.name, failure_);
  if (boots_ == Boots::by_itself) backoff_.start(next_backoff_, [this] { boot_if_due(); });
  next_backoff_ = std::min(2 * next_backoff_, longest_backoff);
  restart(fmt::format("slot {} failed: {}", config_.name, why));
}

void Slot::send(const pb::ToAgent& order, std::vector<os::Fd> descriptors) {
  if (!answered_) return;
  link_->send(order, std::move(descriptors));
  // Or a guest that asks and never listens would fill our memory. The next snapshot shows what has
  // to be sent again.
  if (driver_->machine() == nullptr ||
      link_->backlog() <= (runs_.size() + 1) * wire::largest_message)
    return;
  log::warning("the agent of slot {} does not take its orders; linking to it anew", config_.name);
  drop_link();
  link_retry_.start(1s, [this] { adopt(); });
}

// A guest's clocks stand still while it is paused.
void Slot::set_clock() {
  pb::ToAgent order;
  order.set_set_clock_ns(
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
  send(order);
}

void Slot::set_pace(Pace pace, driver::Done done) {
  const bool resumes = std::exchange(pace_, pace) == Pace::frozen && pace != Pace::frozen;
  if (power_ == Power::off || power_ == Power::stopping)
    return loop_.post(lifetime_.guard([done] { done(""); }));
  // Sent ahead as well, so that the clock is nearly right when the jobs first look at it.
  if (resumes) set_clock();
  const auto after_resuming = this_boot_.guard([this] { set_clock(); });
  driver_->machine()->set_pace(
      pace, [resumes, after_resuming, done = std::move(done)](const std::string& error) {
        if (resumes) after_resuming();
        done(error);
      });
}

void Slot::enter(RunId run) {
  runs_.insert(run);
  if (runs_.size() == 1 && power_ == Power::up) driver_->machine()->set_busy(true);
}

void Slot::leave(RunId run) {
  runs_.erase(run);
  condemned_.erase(run);
  if (!runs_.empty() || power_ != Power::up) return;
  if (pace_ != Pace::full) set_pace(Pace::full, [](const std::string&) {});
  driver_->machine()->set_busy(false);
}

void Slot::condemn(RunId run) {
  condemned_.insert(run);
  if (condemned_ == runs_ && power_ != Power::off) {
    restart(fmt::format("slot {} was switched off to end its jobs", config_.name));
  }
}

void Slot::set_power(Power power) {
  if (std::exchange(power_, power) != power) events_.on_change();
}

void Slot::drop_link() {
  link_.reset();
  link_retry_.cancel();
  answered_ = false;
}

}  // namespace sublet::hostd
