#include "hostd/duties/job_scripts.hpp"

#include <algorithm>

#include "common/model/text.hpp"
#include "common/os/log.hpp"
#include "common/wire/convert.hpp"
#include "hostd/duties/duties.pb.h"

namespace sublet::hostd {
namespace {

using Report = pb::RunReport;

constexpr int requeued_before_start = -3;  // TORQUE's exit status
// A user must not be able to make execve() fail, and so get past the epilogue.
constexpr std::size_t longest_word = 120 * kibibyte;

std::string requested(const pb::JobFacts& facts, std::string_view name) {
  const std::string prefix = fmt::format("{}=", name);
  for (const std::string_view item : split(facts.resources(), ',')) {
    if (item.starts_with(prefix)) return std::string(item.substr(prefix.size()));
  }
  return "";
}

std::string group_of(const pb::Account& account) {
  const auto place = std::ranges::find(account.groups(), account.gid()) - account.groups().begin();
  return place < account.group_names_size() ? account.group_names(static_cast<int>(place))
                                            : std::to_string(account.gid());
}

// Nothing else of the job's environment, which its user chooses, may reach a script of root's.
void describe_job(pb::ScriptRecord& record, const pb::Start& order, const Report& report,
                  const os::Path& folder, const os::Path& scratch) {
  const pb::Program& program = order.program();
  const auto set = [&record](std::string_view name, const std::string& value) {
    if (!value.empty()) record.add_environment(fmt::format("{}={}", name, value));
  };
  const auto copy = [&folder](const std::string& name, const std::string& contents) {
    if (contents.empty()) return std::string();
    os::replace_file(folder / name, contents);
    return (folder / name).string();
  };
  record.set_job_script(copy("script", program.script()));
  for (const char* name : {"PBS_NODENUM", "PBS_NUM_NODES", "PBS_NUM_PPN", "PBS_NP"})
    set(name, variable_of(order, name));
  set("PBS_JOBID", program.job_id());
  set("PBS_NODEFILE", copy("nodes", program.node_file()));
  set("PBS_O_WORKDIR", program.submit_directory());
  set("PBS_RESOURCE_NODES", requested(order.facts(), "nodes"));
  set("PBS_RESOURCE_GRES", requested(order.facts(), "gres"));
  set("SCRATCHDIR", scratch);
  set("SUBLET_SLOT", order.slot());
  set("SUBLET_CPUS", format_cpu_list(wire::cpus_of(report)));
  std::vector<std::string> cards;
  for (const unsigned card : report.cards()) cards.push_back(std::to_string(card));
  set("SUBLET_GPUS", join(cards, ","));
}

os::Script script_for(const pb::ScriptRecord& record, const os::Path& program, Seconds limit,
                      std::initializer_list<std::string> more_arguments) {
  os::Script script{.arguments = {program, record.job_id(), record.user(), record.facts().group(),
                                  record.facts().name()},
                    .environment = {record.environment().begin(), record.environment().end()},
                    .limit = limit};
  script.arguments.insert(script.arguments.end(), more_arguments);
  script.arguments.push_back(record.job_script());
  for (auto* list : {&script.arguments, &script.environment}) {
    for (std::string& word : *list) word.resize(std::min(word.size(), longest_word));
  }
  return script;
}

std::string resources_used(const Report& result) {
  const auto time = [](std::uint64_t ms) {
    return format_duration(whole_seconds(Milliseconds(ms)));
  };
  const pb::Usage& usage = result.usage();
  return fmt::format("cput={},mem={}kb,vmem={}kb,walltime={}", time(usage.cpu_ms()),
                     usage.peak_memory() / kibibyte,
                     std::max(usage.peak_virtual(), usage.peak_memory()) / kibibyte,
                     time(result.walltime_ms()));
}

int exit_status_of(const Report& result) {
  if (result.has_exit_status()) return result.exit_status();
  if (result.outcome() == Report::REFUSED || result.outcome() == Report::FAILED_TO_START)
    return requeued_before_start;
  return result.outcome() == Report::LOST ? exit_status::lost : exit_status::aborted;
}

void log_result(std::string_view which, const std::string& job, const os::ScriptResult& result) {
  const os::Excerpt& output = result.output;
  if (const std::string_view said = trim(output.head); !said.empty()) {
    log::info("the {} of job {} said: {}{}", which, job, said,
              output.is_whole()
                  ? ""
                  : fmt::format(" [{} bytes in all] {}", output.size, output.last_line()));
  }
  if (!result.failure.empty()) log::warning("the {} of job {} {}", which, job, result.failure);
}

}  // namespace

std::string variable_of(const pb::Start& order, std::string_view name) {
  std::string value;
  for (const pb::Variable& variable : order.program().environment()) {
    if (variable.name() == name) value = variable.value();
  }
  return value;
}

JobScripts::JobScripts(wire::EventLoop& loop, const DutyConfig& config, os::Path folder)
    : config_(config), folder_(std::move(folder)), script_(loop), later_(loop) {}

void JobScripts::run_prologue(const pb::Start& order, const pb::Account& account,
                              const Report& report, const os::Path& scratch,
                              const SiteScript::Done& done) {
  pb::ScriptRecord record;
  record.set_job_id(order.program().job_id());
  record.set_user(order.user());
  *record.mutable_facts() = order.facts();
  if (order.facts().group().empty()) record.mutable_facts()->set_group(group_of(account));
  record.mutable_result()->set_outcome(Report::LOST);
  try {
    os::make_directory(folder_, 0700);
    describe_job(record, order, report, folder_, scratch);
    os::replace_file(folder_ / "record", record.SerializeAsString());
  } catch (const Error& error) {
    return later_.start(
        {}, [done, why = fmt::format("was not run: {}", error.what())] { done({why}); });
  }
  if (config_.prologue.empty()) return later_.start({}, [done] { done({}); });
  const pb::JobFacts& facts = record.facts();
  script_.start(script_for(record, config_.prologue, config_.prologue_timeout,
                           {facts.resources(), facts.queue(), facts.account()}),
                [this, done, job = record.job_id()](const os::ScriptResult& result) {
                  log_result("prologue", job, result);
                  after_prologue_ ? std::exchange(after_prologue_, nullptr)() : done(result);
                });
}

void JobScripts::run_epilogue(const std::optional<Report>& result, const wire::Callback& done) {
  later_.cancel();
  if (script_.is_running()) {
    after_prologue_ = [this, result, done] { run_epilogue(result, done); };
    return script_.stop();
  }
  done_ = done;
  pb::ScriptRecord record;
  const auto bytes =
      config_.epilogue.empty() ? std::nullopt : os::try_read_file(folder_ / "record");
  if (!bytes || !record.ParseFromString(*bytes) || record.job_id().empty())
    return later_.start({}, [this] { finish(); });
  try {
    if (result) *record.mutable_result() = *result;
    if (result) os::replace_file(folder_ / "record", record.SerializeAsString());
  } catch (const Error& error) {
    log::warning("{}", error.what());
  }
  const Report& end = record.result();
  const pb::JobFacts& facts = record.facts();
  script_.start(script_for(record, config_.epilogue, config_.prologue_timeout,
                           {std::to_string(end.session()), facts.resources(), resources_used(end),
                            facts.queue(), facts.account(), std::to_string(exit_status_of(end))}),
                [this, job = record.job_id()](const os::ScriptResult& outcome) {
                  log_result("epilogue", job, outcome);
                  finish();
                });
}

void JobScripts::finish() {
  std::error_code ignored;
  remove_all(folder_, ignored);
  std::exchange(done_, nullptr)();
}

}  // namespace sublet::hostd
