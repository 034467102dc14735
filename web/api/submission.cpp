// A submission goes through qsub's own parser, so directives and options mean the same.
#include "cli/torque/qsub/submission.hpp"

#include "cli/torque/qsub/directives.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "web/routes.hpp"

namespace sublet::web {
namespace {

constexpr std::string_view script_name = "STDIN";

torque::Submitter submitter_of(const Call& call) {
  const pb::WebUser& user = call.session.user;
  const auto variables =
      call.field<std::map<std::string, std::string>>("environment", "an object of strings");
  torque::Submitter submitter{.host = user.server(),
                              .directory = call.field("directory", "a string", user.home()),
                              .environment = {variables.begin(), variables.end()},
                              .shares_our_files = false};
  if (!submitter.directory.starts_with('/') || submitter.directory.find('\0') != std::string::npos)
    fail(Fault::bad_value, "directory must be an absolute path");
  submitter.environment.try_emplace("HOME", user.home());
  submitter.environment.try_emplace("LOGNAME", user.name());
  return submitter;
}

std::vector<torque::Setting> given_in(const Call& call, const std::vector<std::string>& words) {
  const torque::CommandLine line = torque::parse_command_line(words, torque::qsub_syntax);
  if (!line.operands.empty())
    fail(Fault::usage, "options: '{}' is none, nor the value of one", printable(line.operands[0]));
  if (line.help || line.version) fail(Fault::usage, "options: only qsub has --help and --version");
  for (const char letter : std::string_view("bCiz")) {
    if (line.has(letter)) fail(Fault::usage, "options: -{} steers only qsub itself", letter);
  }
  std::vector<torque::Setting> settings = torque::settings_of(line.options);
  if (call.body.contains("environment")) settings.push_back({'V'});
  return settings;
}

// FNV-1a, which is the same in every version.
std::uint64_t request_id_of(const Request& request) {
  const std::string key = request.header("idempotency-key");
  if (key.empty()) return os::random_number();
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : key) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

Response submit(const Call& call) {
  torque::Notes notes;
  std::string script =
      torque::to_unix_text(call.field<std::string>("script", "a string"), script_name, notes);
  if (trim(script).empty()) fail(Fault::bad_value, "script must have the job's script");
  const auto words = call.field<std::vector<std::string>>("options", "an array of strings");
  const auto settings =
      torque::settings_for(script, script_name, "#PBS", given_in(call, words), notes);

  pb::Request request;
  pb::Submit& job = *request.mutable_submit() =
      torque::describe_job(settings, script_name, submitter_of(call));
  if (job.options().interaction() != pb::BATCH ||
      std::ranges::count(settings, 'x', &torque::Setting::letter) > 0)
    fail(Fault::usage, "an interactive job needs qsub");
  job.set_script(std::move(script));
  job.set_request_id(request_id_of(call.request));
  job.mutable_options()->set_submit_args(join(words, " "));

  const pb::Reply reply = call.session.ask(std::move(request));
  notes.insert(notes.end(), reply.warnings().begin(), reply.warnings().end());
  return with_json({{"id", reply.job_id()}, {"warnings", notes}}, 201);
}

}  // namespace

Routes submission_routes() {
  return {{"POST", "/api/v1/jobs", submit, {}, {"script", "options", "directory", "environment"}}};
}

}  // namespace sublet::web
