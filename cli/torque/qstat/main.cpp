#include <algorithm>

#include "cli/torque/calls.hpp"
#include "cli/torque/command.hpp"
#include "cli/torque/markup.hpp"
#include "cli/torque/names.hpp"
#include "cli/torque/qstat/layout.hpp"
#include "cli/torque/qstat/summaries.hpp"
#include "cli/torque/selection.hpp"
#include "common/model/text.hpp"
#include "common/model/version.hpp"
#include "common/os/machine.hpp"

namespace sublet::torque {
namespace {

constexpr std::string_view help = R"(usage: qstat [OPTION]... [JOB | QUEUE]...
       qstat -Q [-f [-1]] [QUEUE]...
       qstat -q [QUEUE]...
       qstat -B [-f [-1]]

Shows the jobs named, the jobs in the queues named, or else all jobs. The states are
Q queued, H held, W waiting for its time, R running, S stopped, E exiting, C complete.

  -a            the wide layout, with what each job has asked for
  -n            wide, with each job's nodes
  -s            wide, with each job's comment, which says why it waits
  -u USER,...   only these users' jobs; wide unless -f is given
  -r            wide, and only those that have started (R, S)
  -i            wide, and only the others that have not ended
  -t            an array's tasks, instead of the array
  -c            leave out finished jobs
  -H            only finished jobs, also those that have left the list (see keep_history)
  -e            leave out jobs in routing queues
  -f            every attribute
  -1            do not wrap values; with -n, put the nodes on the job's line
  -x            every attribute, as XML
  -F json       every attribute, as PBS Pro's JSON
  -Q            the queues, and how many jobs they have
  -q            the queues, and their limits
  -B            the server
)";

enum class Layout { plain, wide, full, xml, json };

bool has_any(const CommandLine& line, std::string_view letters) {
  return std::ranges::any_of(letters, [&line](char letter) { return line.has(letter); });
}

Layout layout_of(const CommandLine& line) {
  if (has_any(line, "fxF") && has_any(line, "ans"))
    fail(Fault::usage, "-a, -n and -s do not go with -f, -x or -F");
  if (line.has('H') && has_any(line, "cir"))
    fail(Fault::usage, "-c, -i and -r leave out all that -H shows");
  if (const auto format = line.value('F')) {
    if (lower_case(*format) != "json")
      fail(Fault::usage, "illegal -F value: the only format is json");
    return Layout::json;
  }
  if (line.has('x')) return Layout::xml;
  if (line.has('f')) return Layout::full;
  return has_any(line, "1ainrsu") ? Layout::wide : Layout::plain;
}

// Carries on after one that fails. An empty operand stands for all. Returns the exit code.
int for_each_operand(const CommandLine& line, const std::function<void(const std::string&)>& show) {
  int status = 0;
  for (const auto& operand : line.operands.empty() ? std::vector<std::string>(1) : line.operands) {
    try {
      show(operand);
    } catch (const wire::Unreachable&) {
      throw;
    } catch (const Error& error) {
      const bool is_destination = error.fault() == Fault::unknown_queue && !has_any(line, "qQ");
      complain(is_destination ? "Unknown queue destination " + operand : torque_sentence(error));
      if (status == 0) status = exit_code(error.fault());
    }
  }
  return status;
}

class Listing {
 public:
  explicit Listing(const CommandLine& line) : line_(line), layout_(layout_of(line)) {
    query_.set_full(layout_ >= Layout::full);
    query_.set_wide(layout_ == Layout::wide);
    query_.set_tasks(line.has('t'));
    query_.set_history(line.has('H'));
    for (const std::string& user :
         line.has('u') ? users_in(*line.value('u')) : std::vector<std::string>())
      query_.add_users(user);
  }

  void show(const std::string& operand) {
    aim_at(query_, operand);
    for_each_page(client_, query_, [this](const pb::JobPage& page) {
      std::string text;
      for (const pb::JobSummary& job : page.jobs()) {
        if (!is_selected(job)) continue;
        text += std::exchange(is_begun_, true) ? separator()
                                               : opening(job.id().substr(job.id().find('.') + 1));
        text += text_of(job);
      }
      print(text);
    });
  }

  // As in TORQUE, XML gives way to an error. Otherwise a document is whole even with no job in it.
  void finish(bool has_failed) const {
    if (layout_ < Layout::xml || (layout_ == Layout::xml && has_failed && !is_begun_)) return;
    print((is_begun_ ? "" : opening("")) + (layout_ == Layout::xml ? "</Data>\n" : "\n}}\n"));
  }

 private:
  bool is_selected(const pb::JobSummary& job) const {
    const bool has_started = job.state() == "R" || job.state() == "S";
    if (has_any(line_, "ri") && !line_.has(has_started ? 'r' : 'i')) return false;
    if ((job.state() == "C" && has_any(line_, "cir")) || (job.is_en_route() && line_.has('e')))
      return false;
    return query_.users().empty() || std::ranges::count(query_.users(), job.user()) > 0;
  }

  std::string opening(std::string_view server) const {
    if (layout_ == Layout::plain) return std::string(job_table_header);
    if (layout_ == Layout::wide) return wide_table_header(server);
    if (layout_ == Layout::xml) return "<?xml version=\"1.0\"?>\n<Data>";
    if (layout_ == Layout::full) return "";
    return fmt::format(
        "{{\"timestamp\":{},\"pbs_version\":\"sublet-{}\",\"pbs_server\":\"{}\",\"Jobs\":{{\n",
        std::time(nullptr), version(), server);
  }

  std::string separator() const { return layout_ == Layout::json ? ",\n" : ""; }

  std::string text_of(const pb::JobSummary& job) const {
    if (layout_ == Layout::plain) return job_row(job);
    if (layout_ == Layout::wide)
      return wide_row(
          job, {.nodes = line_.has('n'), .comment = line_.has('s'), .on_one_line = line_.has('1')});
    if (layout_ == Layout::full) return job_in_full(job, !line_.has('1'));
    return layout_ == Layout::xml ? as_xml("Job", "Job_Id", job.id(), job.attributes())
                                  : as_json_member(job);
  }

  const CommandLine& line_;
  Layout layout_;
  pb::ListJobs query_;
  bool is_begun_ = false;
  wire::Client client_;
};

int show_summaries(const CommandLine& line) {
  if (has_any(line, "aceFHinrstux") || (line.has('q') && has_any(line, "BfQ")) ||
      (line.has('B') && line.has('Q')))
    fail(Fault::usage, "these options do not go together; --help shows the usage");
  wire::Client client;
  std::vector<pb::Objects::Object> found;
  const int status = for_each_operand(line, [&](const std::string& operand) {
    const std::string name = without_server(
        line.has('B') && !operand.empty() ? "@" + operand : operand, os::host_name());
    const pb::Objects objects =
        list_objects(client, line.has('B') ? pb::Manage::SERVER : pb::Manage::QUEUE, name);
    found.insert(found.end(), objects.objects().begin(), objects.objects().end());
  });
  if (found.empty()) return status;
  if (line.has('f')) {
    for (const auto& object : found)
      print(in_full(line.has('B') ? "Server" : "Queue", object.name(), object.attributes(),
                    !line.has('1')));
  } else if (line.has('q')) {
    print(
        queue_limits_table(found, list_objects(client, pb::Manage::SERVER, "").objects(0).name()));
  } else {
    print(line.has('B') ? server_table(found) : queue_table(found));
  }
  return status;
}

int show(const CommandLine& line) {
  if (has_any(line, "BqQ")) return show_summaries(line);
  Listing listing(line);
  const int status = for_each_operand(line, std::bind_front(&Listing::show, &listing));
  listing.finish(status != 0);
  return status;
}

}  // namespace
}  // namespace sublet::torque

int main(int argc, char** argv) {
  using namespace sublet::torque;
  return run({{.letters = "1aBcefF:HinqQrstu:x", .unsupported = "CEGlMRwW"}, help, show}, argc,
             argv);
}
