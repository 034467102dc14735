#include "cli/torque/qstat/summaries.hpp"

#include "cli/torque/attribute.hpp"
#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet::torque {
namespace {

class Row {
 public:
  explicit Row(const pb::Objects::Object& object) : attributes_(object.attributes()) {}

  std::string text(std::string_view name, std::string_view fallback = "") const {
    const std::string value = value_in(attributes_, name);
    return value.empty() ? std::string(fallback) : value;
  }

  bool flag(std::string_view name) const { return text(name) == "True"; }

  // From "Transit:0 Queued:1 ...".
  std::uint64_t count(std::string_view state) const {
    const std::string counts = text("state_count");
    for (const std::string_view item : words(counts)) {
      if (item.starts_with(state)) return parse_unsigned(item.substr(state.size() + 1)).value_or(0);
    }
    return 0;
  }

  std::string counts() const {
    std::string columns;
    for (const char* state : {"Queued", "Running", "Held", "Waiting", "Transit", "Exiting"})
      columns += fmt::format(" {:>5}", count(state));
    return columns;
  }

 private:
  const Attributes& attributes_;
};

}  // namespace

std::string queue_table(Objects queues) {
  std::string text =
      "Queue              Max    Tot   Ena   Str   Que   Run   Hld   Wat   Trn   Ext T   Cpt\n"
      "----------------   ---   ----    --    --   ---   ---   ---   ---   ---   --- -   ---\n";
  for (const auto& queue : queues) {
    const Row row(queue);
    text += fmt::format("{:<16.16} {:>5} {:>6} {:>5} {:>5}{} {:.1} {:>5}\n", queue.name(),
                        row.text("max_running", "0"), row.text("total_jobs"),
                        row.flag("enabled") ? "yes" : "no", row.flag("started") ? "yes" : "no",
                        row.counts(), row.text("queue_type"), row.count("Complete"));
  }
  return text;
}

std::string queue_limits_table(Objects queues, std::string_view server) {
  std::string text = fmt::format(
      "\nserver: {}\n\n"
      "Queue            Memory CPU Time Walltime Node  Run Que Lm  State\n"
      "---------------- ------ -------- -------- ----  --- --- --  -----\n",
      server);
  std::uint64_t running = 0;
  std::uint64_t waiting = 0;
  for (const auto& queue : queues) {
    const Row row(queue);
    const std::uint64_t queued = row.count("Queued") + row.count("Held") + row.count("Waiting");
    text += fmt::format(
        "{:<16.16} {:>6} {:>8} {:>8} {:>5} {:>3} {:>3} {:>2}   {} {}\n", queue.name(),
        row.text("resources_max.mem", "--  "), row.text("resources_max.cput", "--   "),
        row.text("resources_max.walltime", "--   "), row.text("resources_max.nodect", "-- "),
        row.count("Running"), queued, row.text("max_running", "--"),
        row.flag("enabled") ? 'E' : 'D', row.flag("started") ? 'R' : 'S');
    running += row.count("Running");
    waiting += queued;
  }
  return text + fmt::format("{0:47}----- -----\n{0:47}{1:>5} {2:>5}\n", "", running, waiting);
}

std::string server_table(Objects servers) {
  std::string text =
      "Server             Max   Tot   Que   Run   Hld   Wat   Trn   Ext   Com Status    \n"
      "----------------   ---   ---   ---   ---   ---   ---   ---   ---   --- ----------\n";
  for (const auto& server : servers) {
    const Row row(server);
    text += fmt::format("{:<16.16} {:>5} {:>5}{} {:>5} {:<10}\n", server.name(),
                        row.text("max_running", "0"), row.text("total_jobs"), row.counts(),
                        row.count("Complete"), row.text("server_state"));
  }
  return text;
}

}  // namespace sublet::torque
