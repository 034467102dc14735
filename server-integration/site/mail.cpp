#include "server-integration/site/mail.hpp"

#include <unistd.h>

#include "common/model/text.hpp"
#include "common/os/log.hpp"
#include "server-integration/batch/start_order.hpp"
#include "server-integration/site/launcher.hpp"

namespace sublet::server {
namespace {

constexpr Turns::Limits limits{.at_once = 2, .room = 10'000, .room_each = 2'000};
constexpr Seconds patience{60};
constexpr int lowest_priority = 19;

// TORQUE's words, by which users filter their mail. Empty if the job wants none for this.
std::string headline_for(const JobEvent& event) {
  const pb::JobRecord& job = event.record;
  const auto wants = [&job](char point) {
    return job.mail_points().empty() ? point == 'a'
                                     : job.mail_points().find(point) != std::string::npos;
  };
  if (is_task(job.number()) || job.cluster().submitted_inside()) return "";
  if (event.kind == JobEvent::Kind::started) return wants('b') ? "Begun execution" : "";
  if (event.kind != JobEvent::Kind::ended) return "";
  // A job that ends by itself has no reason recorded.
  const bool was_aborted = job.has_array() ? job.deleted() : !event.detail.empty();
  if (was_aborted && !job.withdrawn() && wants('a')) return "Aborted by PBS Server";
  if (wants('a') && !Job{job}.first_part().report().delivery_error().empty())
    return "Post job file processing error";
  const bool has_run = job.has_exit_status() || job.array().started() > 0;
  const bool has_failed = job.exit_status() != 0 || job.array().failed() > 0;
  return has_run && (wants('e') || (has_failed && wants('f'))) ? "Execution terminated" : "";
}

std::vector<std::string> recipients_of(const Job& job, const pb::JobOptions& options,
                                       const Settings& settings) {
  const std::string_view domain = settings.server.text("mail_domain");
  std::vector<std::string> recipients;
  const std::string& named =
      options.mail_users().empty() ? job.record.user() : options.mail_users();
  for (const std::string_view each : split(named, ',')) {
    std::string& address = recipients.emplace_back(trim(each));
    if (address.find('@') == std::string::npos)
      address += fmt::format("@{}", domain.empty() ? submit_host_of(job, settings) : domain);
  }
  // A job from before addresses were checked may have any text there.
  std::erase_if(recipients, [](const std::string& address) { return !is_mail_address(address); });
  return recipients;
}

std::string body_of(const JobEvent& event, const std::string& headline, const Settings& settings) {
  const Job job{event.record};
  std::string text = fmt::format("PBS Job Id: {}\nJob Name:   {}\n", settings.job_id(job.record),
                                 printable(job.record.name()));
  if (!job.parts().empty()) text += fmt::format("Exec host:  {}\n", job.first_part().exec_host());
  text += headline + '\n';
  if (!event.detail.empty()) text += printable(event.detail) + '\n';
  if (const std::string& error = job.first_part().report().delivery_error(); !error.empty())
    text += printable(error) + '\n';
  if (!job.record.has_exit_status()) return text;
  const pb::Usage usage = job.usage();
  return text + fmt::format(
                    "Exit_status={}\nresources_used.cput={}\nresources_used.mem={}kb\nresources_"
                    "used.walltime={}\n",
                    job.record.exit_status(),
                    format_duration(whole_seconds(Milliseconds(usage.cpu_ms()))),
                    usage.peak_memory() / kibibyte,
                    format_duration(whole_seconds(job.progress(event.time))));
}

}  // namespace

Mail::Mail(wire::EventLoop& loop, os::ClusterDir dir, const Batch& batch, Store& store)
    : dir_(std::move(dir)), batch_(batch), store_(store), turns_(loop, limits) {}

std::string Mail::program() const {
  const std::string_view named = batch_.settings().server.text("sendmail_path");
  return std::string(named.empty() ? "/usr/sbin/sendmail" : named);
}

// A program that a manager has named was checked then, and may be on a file system that hangs.
std::string Mail::obstacle() const {
  const Attributes& server = batch_.settings().server;
  if (server.text("mail_domain") == "never") return "the server has mail_domain = never";
  if (server.text("sendmail_path").empty() && ::access(program().c_str(), X_OK) != 0)
    return "the server has no " + program();
  return "";
}

std::optional<std::string> Mail::warning_for(const pb::JobOptions& options) const {
  const std::string& points = options.mail_points();
  const bool asks = points.empty() ? !options.mail_users().empty()
                                   : points.find_first_of("abef") != std::string::npos;
  if (!asks || obstacle().empty()) return std::nullopt;
  return "no mail will be sent: " + obstacle();
}

void Mail::announce(std::span<const JobEvent> events) {
  for (const JobEvent& event : events) {
    if (const std::string headline = headline_for(event); !headline.empty() && obstacle().empty())
      send(event, headline);
  }
}

void Mail::send(const JobEvent& event, const std::string& headline) {
  const Settings& settings = batch_.settings();
  const auto contents = contents_of(reader_of(store_), event.record);
  const auto recipients =
      recipients_of({event.record}, contents.value_or(JobContents()).details.options(), settings);
  if (recipients.empty()) return;
  const std::string id = settings.job_id(event.record);
  const std::string sender(
      settings.server.text("mail_from").empty() ? "adm" : settings.server.text("mail_from"));

  pb::HookOrder order = hook_order(dir_, program(), patience);
  for (const std::string& word : {std::string("-oi"), std::string("-f"), sender, std::string("--")})
    order.add_arguments(word);
  for (const std::string& recipient : recipients) order.add_arguments(recipient);
  order.set_nice(lowest_priority);
  order.set_input(
      fmt::format("To: {}\nSubject: PBS JOB {}\nPrecedence: bulk\nAuto-Submitted: auto-generated\n"
                  "Content-Type: text/plain; charset=UTF-8\n\n{}",
                  join(recipients, ", "), id, body_of(event, headline, settings)));
  const auto prepare = [order]() -> Turns::Work<os::ScriptResult> {
    return std::bind_front(launch, order);
  };
  const auto done = [id](const std::optional<os::ScriptResult>& result) {
    if (!result || !result->failure.empty())
      log::warning("job {} got no mail: sendmail {}", id,
                   result ? describe_failure(*result) : "got no thread");
  };
  if (!turns_.add<os::ScriptResult>(event.record.user(), 1, prepare, done))
    log::warning("job {} got no mail: too many letters wait", id);
}

}  // namespace sublet::server
