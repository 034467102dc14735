#include "server-integration/batch/submission_checks.hpp"

#include <algorithm>

#include "common/model/stage.hpp"
#include "common/model/text.hpp"
#include "server-integration/batch/submission.hpp"

namespace sublet::server {
namespace {

constexpr std::size_t longest_job_name = 256;
constexpr std::size_t longest_path = 4095;
constexpr std::int64_t latest_start = 253'402'300'800;  // the end of the year 9999
// What execve() takes for one string, and for all of them with the usual stack limit.
constexpr Bytes largest_variable = 128 * kibibyte - 2;
constexpr Bytes largest_environment = 1536 * kibibyte;
constexpr Bytes largest_options = mebibyte;
constexpr Bytes largest_indices = 64 * kibibyte;
constexpr Bytes largest_script = 16 * mebibyte;
constexpr std::ptrdiff_t most_recipients = 32;

bool has_null(std::string_view text) { return text.find('\0') != std::string_view::npos; }

void check_environment(const wire::Variables& variables) {
  Bytes total = 0;
  for (const pb::Variable& variable : variables) {
    const std::string& name = variable.name();
    if (name.empty() || name.find('=') != std::string::npos || has_null(name) ||
        has_null(variable.value())) {
      fail(Fault::bad_value, "Variable_List: '{}' cannot be a variable", printable(name));
    }
    const Bytes size = name.size() + variable.value().size();
    if (size > largest_variable)
      fail(Fault::bad_value, "Variable_List: {} is over 128kb; pass it in a file", printable(name));
    total += size + 2 + sizeof(char*);
  }
  if (total > largest_environment) {
    fail(Fault::bad_value, "Variable_List: the variables are over {}",
         format_size(largest_environment));
  }
}

}  // namespace

void check_options(const pb::JobOptions& options) {
  const std::string& name = options.name();
  if (name.empty() || name.size() > longest_job_name || printable(name) != name ||
      name.find(' ') != std::string::npos) {
    fail(Fault::bad_value, "Job_Name: use 1 to {} printable characters, and no blanks",
         longest_job_name);
  }
  if (options.priority() < -1024 || options.priority() > 1023)
    fail(Fault::bad_value, "Priority: it must be from -1024 to 1023");
  if (options.kill_delay_s() > longest_kill_delay_s) {
    fail(Fault::bad_value, "kill_delay: it must be at most {} seconds", longest_kill_delay_s);
  }
  if (options.not_before() < 0 || options.not_before() > latest_start)
    fail(Fault::bad_value, "Execution_Time: that is no date");
  if (options.mail_points().size() > 16)
    fail(Fault::bad_value, "Mail_Points: use each letter once");
  if (std::ranges::count(options.mail_users(), ',') >= most_recipients)
    fail(Fault::bad_value, "Mail_Users: name at most {} addresses", most_recipients);
  if (!pb::Interaction_IsValid(options.interaction()) ||
      !pb::JobOptions::Reach_IsValid(options.reach()))
    fail(Fault::bad_request, "this server is too old for that request");
  if (!options.proxy_for().empty())
    fail(Fault::unauthorized, "nobody may submit for another user here");
  parse_stages("stagein", options.stage_in());
  parse_stages("stageout", options.stage_out());
  if (options.radix() == 1) fail(Fault::bad_value, "job_radix: it must be at least 2");
  if (options.umask() > 0777) fail(Fault::bad_value, "umask: it must be at most 0777");
  if (options.arguments().size() > largest_variable / 2 || has_null(options.arguments())) {
    fail(Fault::bad_value, "job_arguments: they must be text of at most 64kb");
  }
  if (options.ByteSizeLong() > largest_options) {
    fail(Fault::bad_value, "submit_args: the options are longer than {}",
         format_size(largest_options));
  }
}

void check_path(std::string_view attribute, const std::string& path) {
  if (!path.starts_with('/') || path.size() > longest_path || has_null(path)) {
    fail(Fault::bad_value, "{}: '{}' is not an absolute path", attribute, printable(path));
  }
}

void check_request(const pb::Submit& request) {
  check_options(request.options());
  check_environment(request.environment());
  if (request.script().size() > largest_script)
    fail(Fault::bad_request, "the script is over {}", format_size(largest_script));
}

void check_compact(const IndexSet& indices) {
  if (indices.text().size() > largest_indices)
    fail(Fault::bad_array, "its indices are too scattered: as ranges, they must fit in {}",
         format_size(largest_indices));
}

bool is_mail_address(std::string_view text) {
  const auto is_safe = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("._-+=@").find(static_cast<char>(c)) != std::string_view::npos;
  };
  return !text.empty() && text.size() < 255 && text[0] != '-' && std::ranges::all_of(text, is_safe);
}

}  // namespace sublet::server
