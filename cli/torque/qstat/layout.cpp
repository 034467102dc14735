#include "cli/torque/qstat/layout.hpp"

#include <fmt/core.h>

#include "cli/torque/attribute.hpp"
#include "common/model/duration.hpp"
#include "common/model/size.hpp"
#include "common/model/text.hpp"

namespace sublet::torque {
namespace {

std::string short_name(const std::string& name) {
  if (name.size() <= 16) return name;
  std::size_t start = name.size() - 13;
  while ((name[start] & 0xc0) == 0x80) ++start;  // not in the middle of a UTF-8 character
  return "..." + name.substr(start);
}

constexpr std::string_view missing = " -- ";

std::string wrapped_at_plus(std::string_view nodes) {
  constexpr std::size_t room = 74;
  std::string text;
  std::size_t column = 0;
  for (const std::string_view node : split(nodes, '+')) {
    if (column > 0 && column + node.size() >= room) {
      text += "\n   ";
      column = 0;
    }
    text += fmt::format("{}{}", text.empty() ? "" : "+", node);
    column += node.size() + 1;
  }
  return text;
}

// TORQUE's count of columns is not quite the true one: it leaves commas out.
std::string wrapped(std::string_view value, std::size_t column) {
  constexpr std::size_t limit = 77;
  std::string text;
  bool first = true;
  for (const std::string_view piece : split(value, ',')) {
    if (!std::exchange(first, false)) {
      text += ',';
      if (column + piece.size() >= limit) {
        text += "\n\t";
        column = 9;
      }
    }
    for (const char c : piece) {
      text += c;
      if (++column <= limit) continue;
      text += "\n\t";
      column = 8;
    }
  }
  return text;
}

}  // namespace

std::string job_row(const pb::JobSummary& job) {
  return fmt::format("{:<26.29} {:<16} {:<15.15} {:>8} {} {:<15.15}\n", job.id(),
                     short_name(printable(job.name())), printable(job.user()),
                     job.has_cpu_time_s() ? format_duration(Seconds(job.cpu_time_s())) : "0",
                     job.state(), job.queue());
}

std::string wide_table_header(std::string_view server) {
  return fmt::format(
      "\n{}: \n{:82}Req'd       Req'd       Elap\n"
      "Job ID                  Username    Queue    Jobname          SessID  NDS   TSK   Memory    "
      "  Time    S   Time\n"
      "----------------------- ----------- -------- ---------------- ------ ----- ------ --------- "
      "--------- - ---------\n",
      server, "");
}

std::string wide_row(const pb::JobSummary& job, Extras extras) {
  const pb::JobSummary::Wide& wide = job.wide();
  const auto or_missing = [](bool is_there, const std::string& value) {
    return is_there ? value : std::string(missing);
  };
  std::string text = fmt::format(
      "{:<23.22} {:<11.11} {:<8.8} {:<16.16} {:>6} {:>5} {:>6} {:>9.9} {:>9.9} {} {:>9.9}",
      job.id(), printable(job.user()), job.queue(), printable(job.name()),
      or_missing(wide.session() != 0, std::to_string(wide.session())), wide.nodes(), wide.cpus(),
      or_missing(wide.memory() != 0, format_size(wide.memory())),
      or_missing(wide.time_limit_s() != 0, format_duration(Seconds(wide.time_limit_s()))),
      job.state(),
      or_missing(wide.has_time_used_s(), format_duration(Seconds(wide.time_used_s()))));
  if (extras.nodes) {
    const std::string nodes = or_missing(!wide.exec_host().empty(), printable(wide.exec_host()));
    text += extras.on_one_line ? "   " + nodes : "\n   " + wrapped_at_plus(nodes);
  }
  if (extras.comment)
    text += "\n   " + or_missing(!wide.comment().empty(), printable(wide.comment()));
  return text + '\n';
}

std::string in_full(std::string_view kind, std::string_view name, const Attributes& attributes,
                    bool wrap) {
  std::string text = fmt::format("{}: {}\n", kind, name);
  for (const pb::Attribute& attribute : attributes) {
    const std::string label = fmt::format("    {} = ", printable(attribute.name()));
    const std::string value = shown_value(attribute);
    text += label + (wrap ? wrapped(value, label.size()) : value) + '\n';
  }
  return text + '\n';
}

}  // namespace sublet::torque
