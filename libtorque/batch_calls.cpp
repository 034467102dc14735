// The calls of pbs_ifl.h that ask the server something.
#include <fcntl.h>

#include <cstring>

#include "cli/torque/calls.hpp"
#include "cli/torque/qsub/submission.hpp"
#include "cli/torque/selection.hpp"
#include "cli/torque/text_file.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "libtorque/connection.hpp"
#include "libtorque/statuses.hpp"

namespace sublet::libtorque {
namespace {

batch_status* gather(int connection, const std::function<void(wire::Client&, Statuses&)>& fill) {
  batch_status* list = nullptr;
  with_client(connection, [&](wire::Client& client) {
    auto statuses = std::make_unique<Statuses>();
    fill(client, *statuses);
    list = Statuses::hand_out(std::move(statuses));
  });
  return list;
}

batch_status* gather_objects(int connection, pb::Manage::Kind kind, const char* name,
                             const attrl* wanted) {
  return gather(connection, [&](wire::Client& client, Statuses& statuses) {
    const pb::Objects found = torque::list_objects(client, kind, text_of(name));
    for (const auto& object : found.objects())
      statuses.add(object.name(), object.attributes(), wanted);
  });
}

void list_jobs(wire::Client& client, Statuses& statuses, const std::string& id, const attrl* wanted,
               bool as_tasks) {
  pb::ListJobs query;
  query.set_full(true);
  query.set_tasks(as_tasks);
  torque::aim_at(query, id);
  torque::for_each_page(client, query, [&](const pb::JobPage& page) {
    for (const pb::JobSummary& job : page.jobs()) statuses.add(job.id(), job.attributes(), wanted);
  });
}

std::vector<torque::Criterion> criteria_in(const attropl* list) {
  std::vector<torque::Criterion> criteria;
  for (; list != nullptr; list = list->next) {
    if (list->op < EQ || list->op > LT)
      fail(Fault::bad_request, "a criterion takes one of the operators EQ to LT");
    const std::string name = text_of(list->name);
    const std::string resource = text_of(list->resource);
    criteria.push_back(
        {(name == "destination" ? "queue" : name) + (resource.empty() ? "" : "." + resource),
         static_cast<torque::Criterion::Relation>(list->op - EQ), text_of(list->value)});
  }
  return criteria;
}

int change_job(int connection, pb::ChangeJob::Verb verb, const char* id, const char* holds) {
  return with_client(connection, [&](wire::Client& client) {
    pb::Request request;
    request.mutable_change_job()->set_verb(verb);
    request.mutable_change_job()->set_job(text_of(id));
    request.mutable_change_job()->set_holds(text_of(holds));
    client.call(request);
  });
}

// As the options of qsub that would set them. Only the start time has another form there.
pb::Submit submission_from(const attropl* list, const std::string& script,
                           const std::string& destination) {
  std::vector<torque::Option> options;
  if (!destination.empty()) options.push_back({'q', destination});
  std::int64_t not_before = 0;
  for (; list != nullptr; list = list->next) {
    const std::string name = text_of(list->name);
    std::string value = text_of(list->value);
    const char letter = name == "init_work_dir" ? 'd' : torque::letter_for(name);
    if (letter == 'r')
      value = lower_case(value).starts_with('t') || lower_case(value) == "y" ? "y" : "n";
    if (letter == 'l' || letter == 'W')
      value = fmt::format("{}={}", letter == 'l' ? text_of(list->resource) : name, value);
    if (letter == 'a') {
      not_before = parse_signed(value).value_or(-1);
    } else if (letter != 'h' || value != "n") {
      options.push_back({letter, value});
    }
  }
  pb::Submit job = torque::describe_job(torque::in_force(torque::settings_of(options)), script,
                                        torque::Submitter::of_this_process());
  job.mutable_options()->set_not_before(not_before);
  job.set_request_id(os::random_number());
  torque::Notes repairs;
  job.set_script(torque::to_unix_text(
      torque::read_input(os::open_file(script, O_RDONLY).get(), script), script, repairs));
  return job;
}

}  // namespace
}  // namespace sublet::libtorque

namespace lib = sublet::libtorque;
using sublet::pb::ChangeJob;
using sublet::pb::Manage;
using sublet::wire::Client;

batch_status* pbs_statjob(int connection, const char* id, const attrl* wanted, const char* extend) {
  return lib::gather(connection, [&](Client& client, lib::Statuses& statuses) {
    lib::list_jobs(client, statuses, lib::text_of(id), wanted,
                   lib::text_of(extend).find("summarize_arrays") == std::string::npos);
  });
}

batch_status* pbs_selstat(int connection, const attropl* criteria, const char* /*extend*/) {
  return lib::gather(connection, [&](Client& client, lib::Statuses& statuses) {
    sublet::torque::select_jobs(client, lib::criteria_in(criteria), true,
                                [&](const sublet::pb::JobSummary& job) {
                                  statuses.add(job.id(), job.attributes(), nullptr);
                                });
  });
}

batch_status* pbs_statnode(int connection, const char* id, const attrl* wanted,
                           const char* /*extend*/) {
  return lib::gather_objects(connection, Manage::NODE, id, wanted);
}

batch_status* pbs_statque(int connection, const char* id, const attrl* wanted,
                          const char* /*extend*/) {
  return lib::gather_objects(connection, Manage::QUEUE, id, wanted);
}

batch_status* pbs_statserver(int connection, const attrl* wanted, const char* /*extend*/) {
  return lib::gather_objects(connection, Manage::SERVER, nullptr, wanted);
}

void pbs_statfree(batch_status* statuses) { lib::Statuses::take_back(statuses); }

int pbs_holdjob(int connection, const char* id, const char* holds, const char* /*extend*/) {
  return lib::change_job(connection, ChangeJob::HOLD, id, holds);
}

int pbs_rlsjob(int connection, const char* id, const char* holds, const char* /*extend*/) {
  return lib::change_job(connection, ChangeJob::RELEASE, id, holds);
}

int pbs_deljob(int connection, const char* id, const char* /*extend*/) {
  return lib::change_job(connection, ChangeJob::DELETE, id, nullptr);
}

char* pbs_submit(int connection, const attropl* attributes, const char* script,
                 const char* destination, const char* /*extend*/) {
  char* id = nullptr;
  lib::with_client(connection, [&](Client& client) {
    sublet::pb::Request request;
    *request.mutable_submit() =
        lib::submission_from(attributes, lib::text_of(script), lib::text_of(destination));
    id = ::strdup(client.call(request).job_id().c_str());
  });
  return id;
}
