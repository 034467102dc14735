#include "server-integration/site/event_hooks.hpp"

#include "common/os/log.hpp"
#include "server-integration/batch/contents.hpp"
#include "server-integration/batch/start_order.hpp"
#include "server-integration/site/launcher.hpp"
#include "server-integration/site/stint.hpp"
#include "server-integration/views/attribute_list.hpp"

namespace sublet::server {
namespace {

using Kind = JobEvent::Kind;

constexpr std::size_t longest_backlog = 10'000;
constexpr int lowest_priority = 19;

std::string_view name_of(Kind kind) {
  switch (kind) {
    case Kind::queued:
      return "queued";
    case Kind::started:
      return "started";
    case Kind::preempted:
      return "preempted";
    case Kind::resumed:
      return "resumed";
    case Kind::requeued:
      return "requeued";
    case Kind::deleted:
      return "deleted";
    case Kind::ended:
      return "ended";
    case Kind::flagged:
      return "flagged";
  }
  return "";
}

void add_run(Facts& facts, const Job& job, Time time) {
  const Stint stint = stint_of(job, time);
  std::vector<std::string> hosts;
  std::vector<std::string> slots;
  for (const Part& part : job.parts()) {
    hosts.push_back(part.host());
    slots.push_back(part.node());
  }
  facts.list("hosts", std::move(hosts));
  facts.list("slots", std::move(slots));
  facts.number("attempt", stint.attempt);
  facts.flag("guest", stint.is_guest());
  facts.number("preemptions", static_cast<std::int64_t>(stint.preemptions));
  facts.number("used_walltime_s", whole_seconds(stint.ran).count());
  facts.number("used_cpu_s", whole_seconds(stint.busy).count());
  facts.number("used_memory_bytes", static_cast<std::int64_t>(job.usage().peak_memory()));
  facts.number("stopped_s", whole_seconds(stint.stopped).count());
}

Facts facts_of(const JobEvent& event, const Settings& settings, Store& store) {
  const Job job{event.record};
  const pb::JobRecord& record = job.record;
  Facts facts;
  facts.text("event", name_of(event.kind));
  facts.number("time", whole_seconds(event.time).count());
  facts.text("detail", event.detail);
  facts.text("job_id", settings.job_id(record));
  facts.text("user", record.user());
  facts.number("uid", record.uid());
  facts.text("group", record.group());
  facts.text("submit_host", submit_host_of(job, settings));
  facts.text("queue", record.queue());
  facts.text("name", record.name());
  if (record.has_exit_status()) facts.number("exit_status", record.exit_status());
  if (job.is_placed() || record.has_exit_status() || event.kind == Kind::requeued)
    add_run(facts, job, event.time);
  if (const auto contents = contents_of(reader_of(store), record)) {
    const pb::JobOptions& options = contents->details.options();
    facts.text("account", options.account());
    facts.text("mail_points", options.mail_points());
    facts.text("mail_users", options.mail_users());
    facts.text("output_path", options.output_path());
    facts.text("error_path", options.error_path());
    facts.resources(resources_of(options), resources_of(options));
  }
  return facts;
}

Facts facts_of(const SlotEvent& event) {
  Facts facts;
  facts.text("event", "slot");
  facts.number("time", whole_seconds(event.time).count());
  facts.text("host", event.host);
  facts.text("slot", event.report.name());
  facts.text("state", event.report.state());
  facts.text("previous_state", event.before);
  facts.text("detail", event.report.note());
  facts.text("image", event.report.image().name());
  return facts;
}

}  // namespace

EventHooks::EventHooks(wire::EventLoop& loop, os::ClusterDir dir, const Batch& batch, Store& store)
    : dir_(std::move(dir)),
      batch_(batch),
      store_(store),
      job_hook_{"job_hook", {loop, {.room = longest_backlog}}},
      slot_hook_{"slot_hook", {loop, {.room = longest_backlog}}} {}

std::string_view EventHooks::command_of(const Hook& hook) const {
  return batch_.settings().server.text(hook.attribute);
}

void EventHooks::announce(std::vector<JobEvent> job_events, std::vector<SlotEvent> slot_events) {
  for (JobEvent& event : job_events) {
    if (command_of(job_hook_).empty()) break;
    const auto held = std::make_shared<JobEvent>(std::move(event));
    enqueue(job_hook_,
            fmt::format("job {} {}", job_label(held->record.number()), name_of(held->kind)),
            [this, held] { return facts_of(*held, batch_.settings(), store_); });
  }
  for (SlotEvent& event : slot_events) {
    if (command_of(slot_hook_).empty()) break;
    const auto held = std::make_shared<SlotEvent>(std::move(event));
    enqueue(slot_hook_, fmt::format("slot {} {}", held->report.name(), held->report.state()),
            [held] { return facts_of(*held); });
  }
}

// The command is read at the event's turn, so that mending or unsetting it clears a backlog.
void EventHooks::enqueue(Hook& hook, const std::string& subject,
                         const std::function<Facts()>& gather) {
  const auto prepare = [this, &hook, gather]() -> Turns::Work<std::string> {
    if (command_of(hook).empty()) return [](const std::stop_token&) { return std::string(); };
    const Seconds limit(batch_.settings().server.number("event_hook_timeout"));
    pb::HookOrder order = hook_order(dir_, command_of(hook), limit);
    order.set_nice(lowest_priority);
    try {
      ++hook.runs;
      return [order, facts = gather()](const std::stop_token& stop) mutable {
        facts.tell(order);
        const os::ScriptResult result = launch(order, stop);
        return result.failure.empty() ? "" : describe_failure(result);
      };
    } catch (const Error& error) {
      return [why = fmt::format("was not run: {}", error.what())](auto&) { return why; };
    }
  };
  const auto done = [&hook, subject](const std::optional<std::string>& failure) {
    if (failure != "") {
      ++hook.failures;
      log::warning("{} {} (for {})", hook.attribute, failure.value_or("got no thread"), subject);
    }
    if (hook.recent_drops == 0 || hook.turns.waiting_weight() > 0) return;
    log::warning("{} has caught up, and missed {} events", hook.attribute,
                 std::exchange(hook.recent_drops, 0));
  };
  if (hook.turns.add<std::string>("", 1, prepare, done)) return;
  ++hook.drops;
  if (hook.recent_drops++ % longest_backlog > 0) return;
  log::warning("{} is {} events behind; later ones are dropped, as is {}", hook.attribute,
               longest_backlog, subject);
}

void EventHooks::show(pb::Objects::Object& server) const {
  for (const Hook* hook : {&job_hook_, &slot_hook_}) {
    if (command_of(*hook).empty()) continue;
    AttributeList(*server.mutable_attributes())
        .add(hook->attribute + "_status",
             fmt::format("Run:{} Failed:{} Waiting:{} Dropped:{}", hook->runs, hook->failures,
                         hook->turns.waiting_weight(), hook->drops));
  }
}

}  // namespace sublet::server
