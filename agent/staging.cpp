#include "agent/staging.hpp"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "agent/output_sender.hpp"
#include "common/model/job.hpp"
#include "common/model/text.hpp"
#include "common/os/process.hpp"

namespace sublet::agent {
namespace {

namespace fs = std::filesystem;

// Before each path in the job's list.
constexpr char staged_in = '+';
constexpr char was_there = '=';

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
  std::error_code missing;
  if (exists(symlink_status(pattern, missing))) return {pattern};
  std::vector<fs::path> found;
  for (const fs::path& path : fs::directory_iterator(pattern.parent_path(), missing)) {
    if (::fnmatch(pattern.filename().c_str(), path.filename().c_str(), FNM_PERIOD) == 0)
      found.push_back(path);
  }
  return found;
}

std::vector<fs::path> sources_for(const fs::path& pattern, const fs::path& destination,
                                  bool is_near) {
  std::vector<fs::path> sources = matches_of(pattern);
  if (sources.empty()) fail("there is no {}", pattern.string());
  if (is_near && sources.size() > 1 && !is_directory(destination))
    fail("it is several files, and {} is no directory", destination.string());
  return sources;
}

fs::path name_of(const fs::path& path) {
  return path.has_filename() ? path.filename() : path.parent_path().filename();
}

fs::path target_for(const fs::path& source, const fs::path& destination) {
  return is_directory(destination) ? destination / name_of(source) : destination;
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

}  // namespace

Staging::Staging(const pb::ToAgent::Launch& launch, const JobFiles& files) : list_(files.staged()) {
  const pb::Program& program = launch.program();
  if (program.stage_in().empty() && program.stage_out().empty()) return;
  std::map<std::string, std::string, std::less<>> variables;
  for (const pb::Variable& variable : program.environment())
    variables[variable.name()] = variable.value();
  std::erase_if(variables, [](const auto& variable) { return variable.second.empty(); });
  variables["USER"] = launch.account().name();
  const fs::path home = variables["HOME"] = launch.account().home();
  const auto resolve = [&](const pb::Program::Stage& stage) {
    const bool is_own_account = stage.host().find('@') == std::string::npos;
    const auto is_it = [&](const char* name) {
      return variables.contains(name) && same_host(stage.host(), variables.at(name));
    };
    return Stage{home / expanded(stage.local(), variables), stage.host(),
                 (is_own_account ? home : "") / expanded(stage.remote(), variables),
                 is_it("PBS_O_HOST") || is_it("PBS_O_SERVER")};
  };
  for (const auto& stage : program.stage_in()) in_.push_back(resolve(stage));
  for (const auto& stage : program.stage_out()) out_.push_back(resolve(stage));
  scratch_ = variables["SCRATCHDIR"];
  refuge_ = home / ("undelivered." + program.job_id());
}

bool Staging::Stage::is_within_reach() const {
  if (host.empty() || !may_share) return host.empty();
  const os::Fd folder(::open(remote.parent_path().c_str(), O_PATH | O_CLOEXEC));
  return folder && is_on_network(folder.get());
}

void Staging::list(char mark, const os::Path& path) const {
  if (!os::write_all(os::open_file(list_, O_WRONLY | O_APPEND).get(), mark + path.string() + '\0'))
    os::fail_errno("cannot write {}", list_.string());
}

std::vector<os::Path> Staging::listed(char mark) const {
  const std::string entries = os::try_read_file(list_).value_or("");
  std::vector<os::Path> paths;
  for (const std::string_view entry : split(entries, '\0')) {
    if (entry.starts_with(mark)) paths.emplace_back(entry.substr(1));
  }
  return paths;
}

void Staging::remove_staged() const {
  std::error_code ignored;
  for (const fs::path& path : listed(staged_in)) remove_all(path, ignored);
}

void Staging::fetch(const Stage& stage) const {
  const bool is_near = stage.is_within_reach();
  for (const fs::path& source :
       is_near ? sources_for(stage.remote, stage.local, true) : std::vector{stage.remote}) {
    const fs::path target = target_for(source, stage.local);
    if (!exists(symlink_status(target))) list(staged_in, target);
    is_near ? void(copy_here(source, target))
            : secure_copy(stage.host + ":" + source.string(), stage.local);
  }
}

// A file that changes while it is sent has been written over itself, and is the only copy.
void Staging::send(const Stage& stage) const {
  const bool is_near = stage.is_within_reach();
  const std::vector<fs::path> sources = sources_for(stage.local, stage.remote, is_near);
  const std::vector<fs::path> kept = listed(was_there);
  // Several files that are sent far might each have replaced the one before.
  const bool is_safe = is_near || sources.size() == 1 || !stage.remote.has_filename();
  for (const fs::path& source : sources) {
    const auto before = changed_at(source);
    if (!is_near) secure_copy(source, stage.host + ":" + stage.remote.string());
    const bool is_copied = !is_near || copy_here(source, target_for(source, stage.remote));
    if (is_copied && is_safe && changed_at(source) == before &&
        std::ranges::count(kept, source) == 0)
      remove_all(source);
  }
}

// The scratch directory goes with the job. Returns the end of a sentence.
std::string Staging::rescue(const Stage& stage) const try {
  if (scratch_.empty() || !stage.local.string().starts_with(scratch_) ||
      matches_of(stage.local).empty())
    return "";
  create_directories(refuge_);
  for (const fs::path& source : matches_of(stage.local))
    copy_here(source, refuge_ / name_of(source));
  return "; it is in " + refuge_.string();
} catch (const std::exception& error) {
  return fmt::format("; it is lost with the scratch directory: {}", error.what());
}

void Staging::stage_in() const {
  for (const Stage& stage : out_) {
    for (const fs::path& path : matches_of(stage.local)) list(was_there, path);
  }
  for (const Stage& stage : in_) {
    try {
      fetch(stage);
    } catch (const std::exception& error) {
      remove_staged();
      fail("cannot stage in {}: {}", stage.remote.string(), error.what());
    }
  }
}

std::vector<std::string> Staging::stage_out() const {
  std::vector<std::string> failures;
  for (const Stage& stage : out_) {
    try {
      send(stage);
    } catch (const std::exception& error) {
      failures.push_back(fmt::format("cannot stage out {}: {}{}", stage.local.string(),
                                     error.what(), rescue(stage)));
    }
  }
  // A result may be within what was staged in.
  if (failures.empty()) remove_staged();
  return failures;
}

}  // namespace sublet::agent
