// sublet-hook runs one of the site's programs for the server. It is small, so that forking it costs
// nothing, whereas forking the server would stall all of its threads.
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "common/os/script.hpp"
#include "server-integration/site/site.pb.h"

namespace sublet::server {
namespace {

os::ScriptResult carry_out(const pb::HookOrder& order) {
  try {
    if (!order.is_ours()) os::check_trusted_script(order.arguments(0));
  } catch (const std::exception& error) {
    return {order.check_only() ? error.what() : fmt::format("was not run: {}", error.what())};
  }
  if (order.check_only()) return {};
  return os::run_script({.arguments = {order.arguments().begin(), order.arguments().end()},
                         .environment = {order.environment().begin(), order.environment().end()},
                         .limit = std::chrono::milliseconds(order.limit_ms()),
                         .most_output = order.most_output(),
                         .errors_apart = true,
                         .input = order.input()},
                        {});
}

void copy(const os::Excerpt& excerpt, pb::HookResult::Excerpt& message) {
  message.set_head(excerpt.head);
  message.set_tail(excerpt.tail);
  message.set_size(excerpt.size);
}

}  // namespace
}  // namespace sublet::server

int main(int argc, char** /*argv*/) {
  using namespace sublet;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  pb::HookOrder order;
  if (argc > 1 || ::isatty(STDIN_FILENO) != 0 ||
      !order.ParseFromString(os::read_all(STDIN_FILENO)) || order.arguments().empty()) {
    os::write_all(STDERR_FILENO, "sublet-hook runs the site's hooks; Sublet's server starts it\n");
    return exit_code(Fault::usage);
  }
  if (order.nice() != 0) ::setpriority(PRIO_PROCESS, 0, order.nice());
  const os::ScriptResult result = server::carry_out(order);
  pb::HookResult message;
  message.set_failure(result.failure);
  if (result.exit_code) message.set_exit_code(*result.exit_code);
  server::copy(result.output, *message.mutable_output());
  server::copy(result.errors, *message.mutable_errors());
  return os::write_all(STDOUT_FILENO, message.SerializeAsString()) ? 0 : 1;
}
