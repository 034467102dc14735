#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace sublet {

// The kinds of failure that programs tell apart. The numbers are TORQUE's: commands exit with
// them modulo 256.
enum class Fault : int {
  other = 1,
  usage = 2,
  unknown_job = 15001,
  unknown_attribute = 15002,
  read_only_attribute = 15003,
  bad_request = 15004,
  unauthorized = 15007,
  bad_signal = 15015,
  bad_value = 15016,
  job_is_running = 15017,
  bad_state = 15018,
  unknown_queue = 15020,
  queue_disabled = 15023,
  bad_user = 15025,
  queue_exists = 15027,
  queue_busy = 15029,
  unknown_resource = 15037,
  exceeds_limits = 15038,
  no_default_queue = 15039,
  not_rerunnable = 15040,
  no_route = 15041,
  host_down = 15043,
  no_room = 15046,
  bad_group = 15047,
  queue_full = 15048,
  bad_dependency = 15056,
  unknown_node = 15064,
  node_exists = 15067,
  queue_full_for_user = 15076,
  bad_array = 15083,
};

// The words that TORQUE's clients look for; empty for the faults that TORQUE does not number.
std::string_view torque_text(Fault fault);
int exit_code(Fault fault);

// The project's one exception: a kind for programs, and a sentence for people.
class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& sentence) : std::runtime_error(sentence), fault_(fault) {}
  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

template <class... Args>
[[noreturn]] void fail(Fault fault, fmt::format_string<Args...> sentence, Args&&... args) {
  throw Error(fault, fmt::format(sentence, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> sentence, Args&&... args) {
  fail(Fault::other, sentence, std::forward<Args>(args)...);
}

}  // namespace sublet
