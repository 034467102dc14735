#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <map>

#include "cli/torque/names.hpp"
#include "cli/torque/small/commands.hpp"
#include "common/model/job.hpp"
#include "common/model/text.hpp"
#include "common/os/cluster_dir.hpp"
#include "common/os/log.hpp"

namespace sublet::torque {
namespace {

struct Entry {
  std::string time;  // "2026-12-31 23:59:59.999", which sorts
  char source = 0;
  std::string text;
};

// An array stands for its tasks too.
bool is_about(JobNumber wanted, JobNumber named) {
  return named == wanted || array_of(named) == wanted;
}

// The daemons write "job 12[7]" and "run 12-7.1".
bool mentions(std::string_view text, JobNumber job) {
  std::string_view before;
  for (std::string_view word : words(text)) {
    word = word.substr(0, word.find_last_not_of(":,;)") + 1);
    const auto run = before == "run" ? parse_run_id(word) : std::nullopt;
    const auto reference = before.ends_with("job") ? parse_job_reference(word) : std::nullopt;
    if ((run && is_about(job, run->job)) || (reference && is_about(job, reference->number)))
      return true;
    before = word;
  }
  return false;
}

class Tracer {
 public:
  Tracer(const CommandLine& line, JobNumber job) : line_(line), job_(job) {
    const auto days = parse_unsigned(line.value('n').value_or("1"));
    if (!days || *days == 0 || *days > 36500)
      fail(Fault::usage, "illegal -n value: give a number of days");
    const std::time_t first = std::time(nullptr) - static_cast<std::time_t>(*days - 1) * 86400;
    std::tm parts{};
    ::localtime_r(&first, &parts);
    first_day_ =
        fmt::format("{}-{:02}-{:02}", 1900 + parts.tm_year, parts.tm_mon + 1, parts.tm_mday);
  }

  // "2026-12-31 23:59:59.123456 info: text"
  void read_log(const os::Path& path, char source) {
    constexpr std::size_t to_milliseconds = 23;
    for_each_line(path, [&](const std::string& text) {
      const auto start = text.find(": ");
      if (start != std::string::npos && text >= first_day_ && mentions(text, job_))
        entries_.push_back({text.substr(0, to_milliseconds), source, text.substr(start + 2)});
    });
  }

  // "12/31/2026 23:59:59;E;12.head;text"
  void read_accounting(const os::Path& folder) {
    std::string first_name = first_day_;
    std::erase(first_name, '-');
    std::error_code error;
    for (const os::Path& path : std::filesystem::directory_iterator(folder, error)) {
      if (path.filename().string() < first_name) continue;
      for_each_line(path, [&](const std::string& text) {
        const auto fields = split(text, ';');
        const auto job = fields.size() == 4 && fields[0].size() == 19
                             ? parse_job_reference(fields[2])
                             : std::nullopt;
        if (!job || !is_about(job_, job->number)) return;
        entries_.push_back({fmt::format("{}-{}-{} {}.999", text.substr(6, 4), text.substr(0, 2),
                                        text.substr(3, 2), text.substr(11, 8)),
                            'A', std::string(fields[3])});
      });
    }
    if (error && error != std::errc::no_such_file_or_directory) remark(folder, error.message());
  }

  std::vector<Entry> sorted() const {
    std::multimap<std::string, Entry> by_time;
    for (const Entry& entry : entries_) by_time.emplace(entry.time, entry);
    std::vector<Entry> entries;
    entries.reserve(by_time.size());
    for (const auto& [time, entry] : by_time) entries.push_back(entry);
    return entries;
  }

 private:
  void remark(const os::Path& path, std::string_view why) const {
    if (!line_.has('q')) print_error(fmt::format("{}: {}", path.string(), why));
  }

  void for_each_line(const os::Path& path,
                     const std::function<void(const std::string&)>& take) const {
    std::ifstream file(path);
    if (!file && (errno != ENOENT || line_.has('v'))) remark(path, std::strerror(errno));
    for (std::string text; std::getline(file, text);) take(text);
  }

  const CommandLine& line_;
  JobNumber job_;
  std::string first_day_;
  std::vector<Entry> entries_;
};

std::string shown(const Entry& entry, std::size_t width) {
  const std::string& time = entry.time;
  std::string text =
      fmt::format("{}/{}/{} {:<12} {:<4}", time.substr(5, 2), time.substr(8, 2), time.substr(0, 4),
                  time.substr(11, entry.source == 'A' ? 8 : 12), entry.source);
  const std::size_t margin = text.size();
  std::size_t column = margin;
  const std::string safe = printable(entry.text);
  for (const std::string_view word : words(safe)) {
    if (width > 0 && column > margin && column + 1 + word.size() > width) {
      text += '\n' + std::string(margin, ' ');
      column = margin;
    }
    text += fmt::format(" {}", word);
    column += 1 + word.size();
  }
  return text + '\n';
}

int trace(const CommandLine& line) {
  if (line.operands.empty()) fail(Fault::usage, "name a job; --help shows the usage");
  const auto width = parse_unsigned(line.value('w').value_or("0"));
  if (!width) fail(Fault::usage, "illegal -w value: give a number of columns");
  const os::ClusterDir dir =
      line.has('p') ? os::ClusterDir(*line.value('p')) : os::ClusterDir::find();
  int status = 0;
  for (const std::string& job : line.operands) {
    require_job_id(job);
    Tracer tracer(line, parse_job_reference(job).value().number);
    for (const auto& [file, source] : {std::pair{dir.server_log(), 'S'}, {dir.hostd_log(), 'M'}}) {
      if (line.has(source == 'S' ? 's' : 'm')) continue;
      for (int age = log::older_files; age > 0; --age) {
        if (const std::string older = log::older_file(file.native(), age);
            ::access(older.c_str(), F_OK) == 0)
          tracer.read_log(older, source);
      }
      tracer.read_log(file, source);
    }
    if (!line.has('a')) tracer.read_accounting(dir.server_state() / "accounting");
    const std::vector<Entry> entries = tracer.sorted();
    if (entries.empty()) {
      complain(fmt::format("Couldn't find Job Id {} in the logs in {}; -n DAYS looks further back",
                           job, dir.path().string()));
      status = 1;
      continue;
    }
    print(fmt::format("\nJob: {}\n\n", job));
    for (const Entry& entry : entries) print(shown(entry, *width));
  }
  return status;
}

}  // namespace

constexpr Command tracejob{{"almn:p:qsvw:", "cfz"},
                           R"(usage: tracejob [OPTION]... JOB...

Prints what this machine's logs say of a job, in the order of time: the server's (S),
the host daemon's (M), and the accounting log (A). It reads the files, so run it as
whoever has started the daemons.

  -n DAYS      how far to look back (default: 1, for today)
  -p DIR       the cluster's directory
  -w COLUMNS   wrap the lines
  -s           leave out the server's log
  -m           leave out the host daemon's log
  -a           leave out the accounting log
  -l           leave out the scheduler's log, of which there is none
  -q           say nothing of logs that cannot be read
  -v           also name those that are missing
)",
                           trace};

}  // namespace sublet::torque
