#include "server-integration/batch/contents.hpp"

namespace sublet::server {
namespace {

bool replace_all(std::string& text, std::string_view old, std::string_view fresh) {
  bool is_found = false;
  for (auto at = text.find(old); at != std::string::npos; at = text.find(old, at + fresh.size())) {
    text.replace(at, old.size(), fresh);
    is_found = true;
  }
  return is_found;
}

// Where the path had $PBS_JOBID, it has the array's id by now.
void put_in_task(std::string& path, JobNumber task) {
  const std::string index = std::to_string(index_of_task(task));
  replace_all(path, fmt::format("{}[].", array_of(task)), job_label(task) + ".");
  for (const char* variable : {"${PBS_ARRAYID}", "$PBS_ARRAYID"})
    replace_all(path, variable, index);
  if (!replace_all(path, "^array_index^", index) && path != "/dev/null") path += "-" + index;
}

}  // namespace

ContentsReader reader_of(Store& store, bool with_script) {
  return [&store, with_script](JobNumber job) { return store.contents(job, with_script); };
}

std::optional<JobContents> contents_as_given(const ContentsReader& read, const pb::JobRecord& job) {
  std::optional<JobContents> contents = read(array_of(job.number()));
  if (contents && job.has_altered()) contents->details = job.altered();
  return contents;
}

std::optional<JobContents> contents_of(const ContentsReader& read, const pb::JobRecord& job) {
  std::optional<JobContents> contents = contents_as_given(read, job);
  if (!contents || !is_task(job.number())) return contents;
  put_in_task(*contents->details.mutable_options()->mutable_output_path(), job.number());
  put_in_task(*contents->details.mutable_options()->mutable_error_path(), job.number());
  return contents;
}

}  // namespace sublet::server
