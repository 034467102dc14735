#include "agent/staging.hpp"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <map>

#include "agent/output_sender.hpp"
#include "common/model/text.hpp"
#include "common/os/process.hpp"

namespace sublet::agent {
namespace {

namespace fs = std::filesystem;
using Stage = pb::Program::Stage;

// What the job's variables do not name stays as it is written.
std::string expanded(std::string_view path,
                     const std::map<std::string, std::string, std::less<>>& variables) {
  constexpr std::string_view letters =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  const auto pieces = split(path, '$');
  std::string text(pieces[0]);
  for (const std::string_view piece : std::span(pieces).subspan(1)) {
    const bool is_braced = piece.starts_with('{') && piece.find('}') != std::string_view::npos;
    const std::string_view name = is_braced ? piece.substr(1, piece.find('}') - 1)
                                            : piece.substr(0, piece.find_first_not_of(letters));
    const auto found = variables.find(name);
    text += found == variables.end()
                ? fmt::format("${}", piece)
                : found->second + std::string(piece.substr(name.size() + (is_braced ? 2 : 0)));
  }
  return text;
}

// The last part of the path may be a pattern.
std::vector<fs::path> matches_of(const fs::path& pattern) {
  if (exists(symlink_status(pattern))) return {pattern};
  std::vector<fs::path> found;
  std::error_code missing;
  for (const fs::path& path : fs::directory_iterator(pattern.parent_path(), missing)) {
    if (::fnmatch(pattern.filename().c_str(), path.filename().c_str(), FNM_PERIOD) == 0)
      found.push_back(path);
  }
  if (found.empty()) fail("there is no {}", pattern.string());
  return found;
}

fs::path name_of(const fs::path& path) {
  return path.has_filename() ? path.filename() : path.parent_path().filename();
}

fs::path target_for(const fs::path& source, const fs::path& destination) {
  return is_directory(destination) ? destination / name_of(source) : destination;
}

bool is_within_reach(const Stage& stage) {
  if (stage.host().empty()) return true;
  const os::Fd folder(::open(fs::path(stage.remote()).parent_path().c_str(), O_PATH | O_CLOEXEC));
  return stage.host().find('@') == std::string::npos && folder && is_on_network(folder.get());
}

// False if the two are one, as where both machines share them.
bool copy_here(const fs::path& source, const fs::path& target) {
  std::error_code missing;
  if (equivalent(source, target, missing)) return false;
  fs::copy(source, target, fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  return true;
}

// Without the user's own configuration, which could run any program outside the job's limits.
void secure_copy(const std::string& source, const std::string& destination) {
  const auto scp = os::find_program("scp");
  if (!scp) fail("the node has no scp");
  constexpr const char* sites = "/etc/ssh/ssh_config";
  const os::Finished copied = os::run(
      {{*scp, "-Brpq", "-F", fs::exists(sites) ? sites : "/dev/null", "--", source, destination}});
  if (copied.status != 0) fail("{}", printable(trim(copied.output)));
}

std::pair<std::int64_t, std::int64_t> changed_at(const fs::path& path) {
  struct stat status{};
  ::stat(path.c_str(), &status);
  return {status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

// Only what was not there before is the job's to remove.
void fetch(const Stage& stage, const os::Fd& list) {
  const bool is_near = is_within_reach(stage);
  for (const fs::path& source :
       is_near ? matches_of(stage.remote()) : std::vector<fs::path>{stage.remote()}) {
    const fs::path target = target_for(source, stage.local());
    if (!exists(symlink_status(target))) os::write_all(list.get(), target.string() + '\0');
    is_near ? void(copy_here(source, target))
            : secure_copy(stage.host() + ":" + stage.remote(), stage.local());
  }
}

// A file that changes while it is sent has been written over itself, and is the only copy.
void send(const Stage& stage) {
  const std::vector<fs::path> sources = matches_of(stage.local());
  const bool is_near = is_within_reach(stage);
  if (is_near && sources.size() > 1 && !fs::is_directory(stage.remote()))
    fail("it is several files, and {} is no directory", stage.remote());
  for (const fs::path& source : sources) {
    const auto before = changed_at(source);
    if (!is_near) secure_copy(source, stage.host() + ":" + stage.remote());
    const bool is_copied = !is_near || copy_here(source, target_for(source, stage.remote()));
    // Several files that are sent far might each have replaced the one before.
    const bool is_safe = is_near || sources.size() == 1 || stage.remote().ends_with('/');
    if (is_copied && is_safe && changed_at(source) == before) remove_all(source);
  }
}

}  // namespace

void resolve_stages(pb::ToAgent::Launch& launch) {
  pb::Program& program = *launch.mutable_program();
  if (program.stage_in().empty() && program.stage_out().empty()) return;
  std::map<std::string, std::string, std::less<>> variables{{"TMPDIR", "/tmp"}};
  for (const pb::Variable& variable : program.environment())
    variables[variable.name()] = variable.value();
  variables["USER"] = launch.account().name();
  const fs::path home = variables["HOME"] = launch.account().home();
  for (auto* stages : {program.mutable_stage_in(), program.mutable_stage_out()}) {
    for (Stage& stage : *stages) {
      stage.set_local(home / expanded(stage.local(), variables));
      // Another account's paths start at its own home.
      stage.set_remote((stage.host().find('@') == std::string::npos ? home : "") /
                       expanded(stage.remote(), variables));
    }
  }
}

void stage_in(const pb::Program& program, const JobFiles& files) {
  for (const Stage& stage : program.stage_in()) {
    try {
      fetch(stage, os::open_file(files.staged(), O_WRONLY | O_APPEND));
    } catch (const std::exception& error) {
      fail("cannot stage in {}: {}", stage.remote(), error.what());
    }
  }
}

std::vector<std::string> stage_out(const pb::Program& program, const JobFiles& files) {
  std::vector<std::string> failures;
  for (const Stage& stage : program.stage_out()) {
    try {
      send(stage);
    } catch (const std::exception& error) {
      failures.push_back(fmt::format("cannot stage out {}: {}", stage.local(), error.what()));
    }
  }
  // A result may be within what was staged in.
  if (!failures.empty()) return failures;
  const std::string staged = os::try_read_file(files.staged()).value_or("");
  std::error_code ignored;
  for (const std::string_view path : split(staged, '\0')) fs::remove_all(path, ignored);
  return failures;
}

}  // namespace sublet::agent
