#pragma once

#include <bit>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace sublet {

using JobNumber = std::uint64_t;

// An array's task has no number from the counter. It has the array's, with its index above that.
constexpr int index_shift = 40;
constexpr JobNumber largest_job_number = (JobNumber{1} << index_shift) - 1;
constexpr std::uint32_t largest_index = 1'000'000;

constexpr bool is_task(JobNumber job) { return job > largest_job_number; }
// Any other job's own number.
constexpr JobNumber array_of(JobNumber job) { return job & largest_job_number; }
constexpr std::uint32_t index_of_task(JobNumber task) {
  return static_cast<std::uint32_t>(task >> index_shift) - 1;
}
constexpr JobNumber task_of(JobNumber array, std::uint32_t index) {
  return array | (JobNumber{index} + 1) << index_shift;
}

// The order of submission, in which an array's tasks follow it.
constexpr std::uint64_t place_in_line(JobNumber job) { return std::rotl(job, 64 - index_shift); }
struct InLine {
  bool operator()(JobNumber one, JobNumber other) const {
    return place_in_line(one) < place_in_line(other);
  }
};

// "12", or "12[7]".
std::string job_label(JobNumber job);

// One attempt to run a job. Orders and reports name the attempt, which makes them safe to repeat.
struct RunId {
  JobNumber job = 0;
  std::uint32_t attempt = 0;
  std::uint32_t node = 0;  // tells a job's parts apart where a host can have several

  auto operator<=>(const RunId&) const = default;
};

// "12.3", "12.3.1" with a node, or "12-7.3" for a task; for logs and file names.
std::string to_string(RunId run);
std::optional<RunId> parse_run_id(std::string_view text);

// "12", "12.head", "12.head.example.org" or any of them followed by "@server". An array has "[]"
// after its number, and a task "[7]".
struct JobReference {
  JobNumber number = 0;
  std::string server;  // empty when the reference names none
  bool is_array = false;
};
std::optional<JobReference> parse_job_reference(std::string_view text);

// Throws Fault::bad_value unless it is a name that TORQUE's commands can take for a queue's.
void check_queue_name(std::string_view name);

// Whether two spellings, one of them perhaps with a domain, name one machine.
bool same_host(std::string_view one, std::string_view other);

// "0-2,5" for the ascending CPUs 0, 1, 2 and 5: the form of exec_host and of cpusets.
std::string format_cpu_list(std::span<const unsigned> cpus);

// TORQUE's values of exit_status, beyond the script's own 0 to 255.
namespace exit_status {
constexpr int signalled = 256;  // plus the signal's number
constexpr int aborted = 271;
constexpr int not_started = -2;
constexpr int lost = -4;
constexpr int over_memory = -10;
constexpr int over_walltime = -11;
constexpr int over_cpu_time = -12;
}  // namespace exit_status

}  // namespace sublet
