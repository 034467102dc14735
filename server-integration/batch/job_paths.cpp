#include "server-integration/batch/job_paths.hpp"

#include <algorithm>

#include "common/model/sealed.hpp"
#include "common/model/text.hpp"
#include "server-integration/batch/submission_checks.hpp"

namespace sublet::server {
namespace {

// Leaves room for ".o" and a number within a file name's 255 bytes, without splitting a character.
std::string as_file_name(std::string name) {
  std::ranges::replace(name, '/', '_');
  std::size_t length = std::min<std::size_t>(name.size(), 230);
  while (length > 0 && length < name.size() && (name[length] & 0xc0) == 0x80) --length;
  return name.substr(0, length);
}

std::string expand(std::string_view path, const std::map<std::string, std::string>& variables) {
  std::string expanded;
  while (!path.empty()) {
    std::size_t taken = 0;
    for (const auto& [name, value] : variables) {
      for (const std::string& form : {"${" + name + "}", "$" + name}) {
        if (taken > 0 || !path.starts_with(form)) continue;
        expanded += value;
        taken = form.size();
      }
    }
    if (taken == 0) expanded += path[taken++];
    path.remove_prefix(taken);
  }
  return expanded;
}

bool is_beneath(std::string_view path, std::string_view folder) {
  return folder == "/" || path == folder ||
         (path.starts_with(folder) && path[folder.size()] == '/');
}

// A slot that has the host's whole tree does not pass it on to an image.
std::vector<std::string> folders_at(scheduler::Place place) {
  std::vector<std::string> folders = place.node().shared_folders;
  if (place.image != nullptr) std::erase(folders, "/");
  return folders;
}

}  // namespace

void resolve_paths(pb::JobOptions& options, const Caller& caller, const pb::JobRecord& job,
                   const Settings& settings) {
  const JobNumber number = array_of(job.number());
  const std::string id =
      fmt::format("{}{}.{}", number, options.array().empty() ? "" : "[]", settings.name);
  check_path("init_work_dir", options.submit_directory());
  if (!options.start_directory().empty()) check_path("PBS_O_INITDIR", options.start_directory());
  const std::string stem = as_file_name(options.name());
  const auto resolve = [&](std::string_view attribute, const std::string& wish, char stream) {
    if (job.is_interactive()) return std::string("/dev/null");
    if (caller.home.empty() && wish.starts_with("$HOME"))
      fail(Fault::bad_value, "{}: write the path out, since the job is another user's", attribute);
    std::string path = options.submit_directory();
    if (!path.ends_with('/')) path += '/';
    if (!wish.empty()) {
      path = expand(wish, {{"HOME", caller.home}, {"PBS_JOBID", id}, {"PBS_JOBNAME", stem}});
    }
    if (path.ends_with('/')) path += fmt::format("{}.{}{}", stem, stream, number);
    check_path(attribute, path);
    return path;
  };
  options.set_output_path(resolve("Output_Path", options.output_path(), 'o'));
  options.set_error_path(resolve("Error_Path", options.error_path(), 'e'));
}

// From an image, the job's output is delivered wherever it belongs.
std::optional<std::string> warning_of_unshared(const pb::JobOptions& options,
                                               std::span<const scheduler::Place> places) {
  for (const std::string* path :
       {&options.submit_directory(), &options.output_path(), &options.error_path()}) {
    const auto blind = std::ranges::find_if(places, [&](scheduler::Place place) {
      return (place.image == nullptr || path == &options.submit_directory()) &&
             std::ranges::none_of(folders_at(place),
                                  [&](auto& folder) { return is_beneath(*path, folder); });
    });
    if (blind == places.end() || *path == "/dev/null") continue;
    return fmt::format(
        "node {} does not share {} with {}, so what the job writes there is lost; it shares {}",
        blind->node().name, printable(*path), blind->image == nullptr ? "the host" : "its images",
        folders_at(*blind).empty() ? "nothing" : join(folders_at(*blind), ", "));
  }
  return std::nullopt;
}

std::optional<std::string> warning_of_sealed(const pb::JobOptions& options, const Caller& caller) {
  if (caller.inside == 0)
    return fmt::format("the cluster has its own files, so the job will not find {}",
                       printable(options.submit_directory()));
  if (is_beneath(options.output_path(), volume_in_node) || options.output_path() == "/dev/null")
    return std::nullopt;
  return fmt::format(
      "only a volume at {} is the same on all nodes, so the output stays on the node that runs the "
      "job",
      volume_in_node);
}

}  // namespace sublet::server
