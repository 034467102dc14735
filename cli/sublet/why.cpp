#include "cli/explanation/text.hpp"
#include "cli/json/explanation.hpp"
#include "cli/sublet/commands.hpp"
#include "cli/sublet/json.hpp"
#include "common/wire/client.hpp"

namespace sublet::cli {

void add_why_command(Command sublet) {
  const Command command =
      sublet.add("why", "Say why a job waits, when it will start, and what would start it sooner");
  command.footer("`qsub --dry-run` gives the same answer for a job that is not submitted.");
  command.action([&dir = command.dir_option(), &json = command.json_flag(),
                  &job = command.operand("JOB", "Its id, as qsub printed it, or its number")] {
    pb::Request request;
    request.set_why(job);
    try {
      const pb::Explanation explanation = wire::Client(found_dir(dir)).call(request).explanation();
      json ? print_json(as_json(explanation)) : print(as_text(explanation));
    } catch (const Error& error) {
      if (error.fault() != Fault::unknown_job) throw;
      fail("there is no job {}; qstat lists the jobs", error.what());
    }
  });
}

}  // namespace sublet::cli
