#include "server-integration/site/log_line.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet::server {
namespace {

using Kind = JobEvent::Kind;

constexpr std::size_t longest_value = 1024;
constexpr std::string_view no_owner = "-";

std::string local_time(Seconds time, const char* format) {
  const std::time_t seconds = time.count();
  std::tm parts{};
  ::localtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, &parts)};
}

// The format has no quoting. Beyond ASCII too, as some readers split at Unicode's blanks.
std::string escape(std::string_view text) {
  std::string escaped;
  for (const char c : text.substr(0, longest_value)) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte <= ' ' || byte > '~' || c == '%' || c == ';' || c == '=') {
      escaped += fmt::format("%{:02X}", byte);
    } else {
      escaped += c;
    }
  }
  return escaped;
}

std::string unescape(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    unsigned char byte = 0;
    const bool is_escape =
        text.size() >= 3 && text[0] == '%' &&
        std::from_chars(text.data() + 1, text.data() + 3, byte, 16).ptr == text.data() + 3;
    plain += is_escape ? static_cast<char>(byte) : text[0];
    text.remove_prefix(is_escape ? 3 : 1);
  }
  return plain;
}

class FieldWriter {
 public:
  // For what no user has a say in, or the server has checked.
  template <class Value>
  void add(std::string_view key, const Value& value) {
    line_ += fmt::format("{}{}={}", line_.empty() ? "" : " ", key, value);
  }

  void add_text(std::string_view key, std::string_view value) {
    if (!value.empty()) add(key, escape(value));
  }

  template <class Items, class Word>
  void add_each(std::string_view key, const Items& items, Word word) {
    std::string list;
    for (const auto& item : items) list += fmt::format("{}{}", list.empty() ? "" : "+", word(item));
    add(key, list);
  }

  const std::string& line() const { return line_; }

 private:
  std::string line_;
};

void add_start(FieldWriter& fields, const Job& job, const Stint& stint, const Settings& settings,
               const pb::JobOptions& options) {
  const pb::JobRecord& record = job.record;
  fields.add_text("user", record.user());
  fields.add_text("group", record.group());
  fields.add_text("account", options.account());
  fields.add_text("jobname", record.name());
  fields.add_text("queue", record.queue());
  fields.add("ctime", whole_seconds(Time(record.created_at())).count());
  fields.add("qtime", whole_seconds(Time(record.created_at())).count());
  fields.add("etime", eligible_time(record).count());
  fields.add("start", stint.start.count());
  fields.add_text("owner",
                  fmt::format("{}@{}", record.user(),
                              record.submit_host().empty() ? settings.name : record.submit_host()));
  fields.add_each("exec_host", job.parts(), [](const Part& part) { return exec_host_of(part); });
  ResourceList resources = resources_of(options);
  resources["nodect"] = std::to_string(job.parts().size());
  for (const auto& [name, value] : resources) {
    // Readers of TORQUE's logs expect nodes=2:ppn=4.
    const bool is_spec = name == "nodes" && std::ranges::all_of(value, [](char c) {
                           return c > ' ' && c <= '~' && c != ';';
                         });
    fields.add("Resource_List." + escape(name), is_spec ? value : escape(value));
  }
}

void add_end(FieldWriter& fields, const Job& job, const Stint& stint) {
  std::uint64_t cpus = 0;
  for (const Stint::Node& node : stint.nodes) cpus += node.cpus;
  const pb::Usage usage = job.usage();
  fields.add("session", job.first_part().report().session());
  fields.add("total_execution_slots", cpus);
  fields.add("unique_node_count", stint.nodes.size());
  fields.add("end", stint.end.count());
  if (job.record.has_exit_status()) fields.add("Exit_status", job.record.exit_status());
  fields.add("resources_used.cput", format_duration(whole_seconds(stint.busy)));
  fields.add("resources_used.mem", fmt::format("{}kb", usage.peak_memory() / kibibyte));
  fields.add("resources_used.vmem", fmt::format("{}kb", usage.peak_virtual() / kibibyte));
  fields.add("resources_used.walltime", format_duration(whole_seconds(stint.ran)));
}

void add_placement(FieldWriter& fields, const Job& job, const Stint& stint,
                   const pb::StartedJob& started) {
  using Node = Stint::Node;
  fields.add("sublet.attempt", stint.attempt);
  fields.add_each("sublet.slots", job.parts(), [](const Part& part) { return part.node(); });
  fields.add_each("sublet.cpus", stint.nodes, [](const Node& node) { return node.cpus; });
  fields.add_each("sublet.gpus", stint.nodes, [](const Node& node) { return node.gpus; });
  fields.add_each("sublet.guest", stint.nodes,
                  [](const Node& node) { return node.is_guest ? 1 : 0; });
  fields.add_each("sublet.host_owner", stint.nodes, [](const Node& node) {
    return escape(node.owner.empty() ? no_owner : node.owner);
  });
  if (!started.member_of().empty())
    fields.add_each("sublet.member_of", started.member_of(), escape);
  fields.add_text("sublet.image", job.first_part().image().name());
  fields.add_text("sublet.image_digest", job.first_part().image().digest());
  fields.add("sublet.waited_s", started.waited_s());
}

class FieldReader {
 public:
  explicit FieldReader(std::string_view text) {
    for (const std::string_view field : split(text, ' ')) {
      if (const auto equals = field.find('='); equals != std::string_view::npos)
        fields_.emplace_back(field.substr(0, equals), field.substr(equals + 1));
    }
  }

  std::string_view text(std::string_view key) const {
    const auto found = std::ranges::find(fields_, key, &Field::first);
    return found == fields_.end() ? "" : found->second;
  }
  bool has(std::string_view key) const { return !text(key).empty(); }
  std::vector<std::string_view> list(std::string_view key) const { return split(text(key), '+'); }
  std::int64_t number(std::string_view key) const { return to_number(text(key)); }
  Seconds duration(std::string_view key) const {
    return has(key) ? parse_duration(text(key)) : Seconds();
  }

  static std::int64_t to_number(std::string_view text) {
    constexpr std::uint64_t largest = 1'000'000'000'000'000;
    const auto number = parse_unsigned(text);
    if (!number || *number > largest) fail("a number is missing");
    return static_cast<std::int64_t>(*number);
  }

 private:
  using Field = std::pair<std::string_view, std::string_view>;
  std::vector<Field> fields_;
};

void read_sublets_keys(Stint& stint, const FieldReader& fields) {
  const auto cpus = fields.list("sublet.cpus");
  const auto gpus = fields.list("sublet.gpus");
  const auto guest = fields.list("sublet.guest");
  const auto owners = fields.list("sublet.host_owner");
  if (gpus.size() != cpus.size() || guest.size() != cpus.size() || owners.size() != cpus.size())
    fail("the nodes' lists differ in length");
  for (std::size_t node = 0; node < cpus.size(); ++node) {
    stint.nodes.push_back({static_cast<std::uint64_t>(FieldReader::to_number(cpus[node])),
                           static_cast<std::uint64_t>(FieldReader::to_number(gpus[node])),
                           guest[node] == "1",
                           owners[node] == no_owner ? "" : unescape(owners[node])});
  }
  for (const std::string_view owner : fields.list("sublet.member_of")) {
    if (!owner.empty()) stint.member_of.push_back(unescape(owner));
  }
  stint.attempt = static_cast<std::uint32_t>(fields.number("sublet.attempt"));
  stint.waited = Seconds(fields.number("sublet.waited_s"));
  stint.preemptions = fields.number("sublet.preemptions");
  stint.stopped = Milliseconds(fields.number("sublet.stopped_ms"));
  stint.ran = Milliseconds(fields.number("sublet.walltime_ms"));
  stint.busy = Milliseconds(fields.number("sublet.cput_ms"));
}

// Older versions of TORQUE have no total_execution_slots, and name each CPU in exec_host.
void read_torques_keys(Stint& stint, const FieldReader& fields) {
  Stint::Node& all = stint.nodes.emplace_back();
  all.cpus = fields.has("total_execution_slots") ? fields.number("total_execution_slots")
                                                 : std::ssize(fields.list("exec_host"));
  all.gpus = fields.has("exec_gpus") ? fields.list("exec_gpus").size() : 0;
  if (fields.has("etime"))
    stint.waited = std::max(stint.start - Seconds(fields.number("etime")), Seconds());
  stint.ran = fields.duration("resources_used.walltime");
  stint.busy = fields.duration("resources_used.cput");
}

}  // namespace

std::string day_of(Seconds time) { return local_time(time, "%Y%m%d"); }

bool is_about_a_run(const JobEvent& event) {
  if (event.record.has_array()) return false;
  return event.kind == Kind::started || event.kind == Kind::requeued ||
         (event.kind == Kind::ended && event.record.has_exit_status());
}

void add_lines(pb::LogLines& lines, const JobEvent& event, const Settings& settings,
               const pb::JobOptions& options, const pb::StartedJob& started) {
  const pb::JobRecord& record = event.record;
  const auto add = [&](char type, const std::string& fields) {
    const Seconds time = whole_seconds(event.time);
    pb::LogLines::Line& line = *lines.add_lines();
    line.set_day(day_of(time));
    line.set_text(fmt::format("{};{};{};{}", local_time(time, "%m/%d/%Y %H:%M:%S"), type,
                              settings.job_id(record), fields));
  };
  if (event.kind == Kind::queued) add('Q', "queue=" + escape(record.queue()));
  if (event.kind == Kind::deleted) add('D', "requestor=" + escape(event.detail));
  if (!is_about_a_run(event)) return;

  const Job job{record};
  const Stint stint = stint_of(job, event.time);
  FieldWriter fields;
  add_start(fields, job, stint, settings, options);
  if (event.kind != Kind::started) add_end(fields, job, stint);
  add_placement(fields, job, stint, started);
  if (event.kind == Kind::started) return add('S', fields.line());

  fields.add_text("sublet.reason", event.detail);
  fields.add("sublet.preemptions", stint.preemptions);
  fields.add("sublet.stopped_ms", stint.stopped.count());
  fields.add("sublet.walltime_ms", stint.ran.count());
  fields.add("sublet.cput_ms", stint.busy.count());
  // A job that ends by itself, even of a signal, has no reason recorded.
  if (event.kind == Kind::ended && !record.deleted() && !event.detail.empty())
    add('A', "sublet.reason=" + escape(event.detail));
  add(event.kind == Kind::ended ? 'E' : 'R', fields.line());
}

std::optional<Stint> stint_in(std::string_view line) {
  std::array<std::string_view, 3> heads;  // the time, the type and the job
  for (std::string_view& head : heads) {
    const auto end = line.find(';');
    if (end == std::string_view::npos) fail("it is no record");
    head = line.substr(0, end);
    line.remove_prefix(end + 1);
  }
  if (heads[1] != "E" && heads[1] != "R") return std::nullopt;
  const FieldReader fields(trim(line));
  // TORQUE's R records may be bare, and its E records are also for jobs that never started.
  if (heads[1] == "R" && !fields.has("end") && !fields.has("start")) return std::nullopt;
  if (fields.number("start") == 0) return std::nullopt;
  Stint stint{.job = std::string(heads[2]),
              .user = unescape(fields.text("user")),
              .group = unescape(fields.text("group")),
              .queue = unescape(fields.text("queue")),
              .start = Seconds(fields.number("start")),
              .end = Seconds(fields.number("end")),
              .was_requeued = heads[1] == "R"};
  fields.has("sublet.attempt") ? read_sublets_keys(stint, fields)
                               : read_torques_keys(stint, fields);
  return stint;
}

}  // namespace sublet::server
