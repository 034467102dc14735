// The server's decisions about a host with four CPUs, with the test in the part of the host.
#pragma once

#include "common/wire/versions.hpp"
#include "server-integration/views/comments.hpp"
#include "server-integration/views/job_views.hpp"
#include "tests/unit/life_cycle.hpp"

namespace sublet::server {

class OneHost : public LifeCycleTest {
 protected:
  using Options = pb::JobOptions;

  void SetUp() override {
    restart_server();
    connect();
  }

  std::string connect(const std::vector<Report>& runs = {}) {
    pb::FromHost snapshot;
    pb::HostDescription& host = *snapshot.mutable_description();
    host.set_name("host");
    host.set_cpus(4);
    host.set_memory(gibibyte);
    host.set_sharing("split");
    host.set_latest_protocol(wire::latest_protocol);
    for (const char* priority : {"low", "high"}) {
      pb::SlotDescription& slot = *host.add_slots();
      slot.set_name(priority);
      slot.set_priority(priority);
      slot.set_queue(slot.name() == "high" ? "owner" : "");
      snapshot.add_slots()->set_name(priority);
      snapshot.mutable_slots()->rbegin()->set_state("free");
    }
    snapshot.mutable_runs()->Assign(runs.begin(), runs.end());
    batch->host_connected(snapshot, "");
    return commit();
  }

  // Words such as "-t1-5", "-h", "-dafterok:1", "-qshort" or "mem=1gb".
  static Options options_from(std::string_view text) {
    Options options = job_for().options();
    for (const std::string_view word : words(text)) {
      const std::string value(word.substr(2));
      if (word == "-h") options.set_hold(true);
      if (word == "-rn") options.set_not_rerunnable(true);
      if (word.starts_with("-t")) options.set_array(value);
      if (word.starts_with("-d")) options.set_depend(value);
      if (word.starts_with("-q")) options.set_queue(value);
      if (word.starts_with("-a")) options.set_not_before(parse_signed(value).value());
      const auto equals = word.find('=');
      if (word[0] != '-')
        wire::append(*options.mutable_resources(), word.substr(0, equals), word.substr(equals + 1));
    }
    return options;
  }

  std::string submit(std::string_view options = "", const std::optional<Caller>& caller = {}) {
    pb::Submit request;
    *request.mutable_options() = options_from(options);
    batch->submit(request, caller.value_or(alice));
    return commit();
  }

  std::string alter(const std::string& job, const std::string& attribute, std::string_view options,
                    const std::optional<Caller>& caller = {}) {
    pb::ChangeJob request;
    request.set_job(job);
    request.add_attributes(attribute);
    *request.mutable_options() = options_from(options);
    batch->alter(request, caller.value_or(alice), reader_of(store));
    return commit();
  }

  static Report running(std::string_view run, Report::Phase phase = Report::RUNNING) {
    Report news;
    *news.mutable_run() = wire::to_message(parse_run_id(run).value());
    news.set_phase(phase);
    news.set_ran(true);
    return news;
  }

  // The orders that follow, but for the one to forget it.
  std::string end(std::string_view run, int status = 0) {
    Report news = running(run, Report::ENDED);
    news.set_exit_status(status);
    const std::string orders = report(news);
    return orders.substr(
        std::min(orders.size(), run.size() + std::string_view("forget , ").size()));
  }

  // "1:R 2[]:Q"
  std::string listing(bool tasks = false, const std::string& job = "") {
    pb::ListJobs query;
    query.set_tasks(tasks);
    query.set_job(job);
    std::vector<std::string> rows;
    do {
      const pb::JobPage page = list_jobs(*batch, query, alice, reader_of(store));
      for (const pb::JobSummary& each : page.jobs())
        rows.push_back(each.id().substr(0, each.id().find('.')) + ":" + each.state());
      query.set_cursor(page.cursor());
    } while (query.cursor() != 0);
    return join(rows, " ");
  }

  std::string comment(const std::string& job) { return Comments(*batch).on(batch->find_job(job)); }

  Caller root{0, "root"};
  Caller bob{1001, "bob"};
};

}  // namespace sublet::server
