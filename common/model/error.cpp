#include "common/model/error.hpp"

namespace sublet {

std::string_view torque_text(Fault fault) {
  switch (fault) {
    case Fault::other:
    case Fault::usage:
      return "";
    case Fault::unknown_job:
      return "Unknown Job Id Error";
    case Fault::unknown_attribute:
      return "Undefined attribute";
    case Fault::read_only_attribute:
      return "Cannot set attribute, read only or insufficient permission";
    case Fault::bad_request:
      return "Invalid request";
    case Fault::unauthorized:
      return "Unauthorized Request";
    case Fault::bad_value:
      return "Illegal attribute or resource value";
    case Fault::bad_state:
      return "Request invalid for state of job";
    case Fault::unknown_queue:
      return "Unknown queue";
    case Fault::queue_disabled:
      return "Queue is not enabled";
    case Fault::bad_user:
      return "Bad UID for job execution";
    case Fault::queue_exists:
      return "Queue already exists";
    case Fault::queue_busy:
      return "Cannot delete busy queue";
    case Fault::unknown_resource:
      return "Unknown resource type";
    case Fault::exceeds_limits:
      return "Job exceeds queue resource limits";
    case Fault::no_default_queue:
      return "No default queue specified";
    case Fault::queue_full:
      return "Maximum number of jobs already in queue";
    case Fault::queue_full_for_user:
      return "Maximum number of jobs already in queue for user";
    case Fault::bad_dependency:
      return "Invalid Job Dependency";
    case Fault::host_down:
      return "Server could not connect to MOM";
    case Fault::bad_signal:
      return "Unknown/illegal signal name";
    case Fault::job_is_running:
      return "Cannot modify attribute while job running";
    case Fault::not_rerunnable:
      return "job is not rerunnable";
    case Fault::no_route:
      return "Job rejected by all possible destinations";
    case Fault::no_room:
      return "Resource temporarily unavailable";
    case Fault::bad_group:
      return "Bad GID for job execution";
    case Fault::bad_array:
      return "Bad Job Array Request";
    case Fault::node_exists:
      return "Node name already exists";
    case Fault::unknown_node:
      return "Unknown node";
  }
  return "";  // a number from a newer server
}

int exit_code(Fault fault) {
  const int code = static_cast<int>(fault) % 256;
  return code == 0 ? 1 : code;
}

}  // namespace sublet
