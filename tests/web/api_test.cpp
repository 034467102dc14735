// The REST API, its events and the metrics.
#include "tests/web/web_site.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;

class Api : public WebSite {
 protected:
  void listen(const std::string& file, const std::string& options = "") {
    shell(fmt::format("curl -sN --oauth2-bearer {} {} {}/api/v1/events >{} 2>&1 &", own_token(),
                      options, address, file));
    await_text(file, "retry:");
  }

  void await_text(const std::string& file, const std::string& text) const {
    wait_until(file + " has " + text, [&] { return read(file).find(text) != std::string::npos; });
  }

  // Which ends the streams.
  void TearDown() override {
    become("");
    attempt("sublet down");
    wait_until("curl has ended", [&] { return attempt("pgrep curl").status != 0; });
    WebSite::TearDown();
  }

  Json await_reclaims(std::size_t count) const {
    Json items;
    wait_until("the reclaim is shown",
               [&] { return (items = get("reclaims")["items"]).size() >= count; });
    return items;
  }
};

TEST_F(Api, IsWhatItsDescriptionSays) {
  shell("mknod card c 1 7");
  init_server();
  add_machine("n1");
  join_with("n1", fmt::format(R"([host]
    cpus = 4
    sharing = "split"
    [[gpus.card]]
    nodes = ["{}/card"]
    [[slot]]
    name = "group"
    priority = "high"
    [[slot]]
    name = "lent"
    priority = "low"
    pool = "images")",
                              directory().string()));
  add_image("tiny");
  shell("qmgr -c 'set server operators += alice' -c 'set queue owner acl_users += alice'");
  turn_web_on();
  start_guest();
  listen("events");
  EXPECT_EQ(exit_status(submit("true", "-q owner -l nodes=1:ppn=4")), "0");
  shell("sublet cluster create demo --image tiny --nodes 1 --no-wait");
  await_text("events", "event: reclaim");
  write("check_description.py", os::read_file(SUBLET_SOURCE "/tests/web/check_description.py"));
  const os::Finished checked = attempt(
      fmt::format("/usr/bin/python3 check_description.py {} {} events", address, own_token()));
  EXPECT_EQ(checked.status, 0) << checked.output;
  shell("sublet cluster delete demo");
}

TEST_F(Api, SubmitsAsQsubDoes) {
  open();
  become("alice");
  const Json request{
      {"script",
       "#!/bin/sh\r\n#PBS -N first -l walltime=10:00 -j oe\r\necho $(id -un) \"$WORD\"\r\n"},
      {"options", {"-N", "second", "-o", "$PBS_JOBID.out"}},
      {"directory", directory()},
      {"environment", {{"WORD", "a 'b', $c"}}}};
  const Answer answer = call("POST", "jobs", request);
  ASSERT_EQ(answer.status, 201) << answer.text;
  const std::string job = answer.json()["id"];
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(output(job), "alice a 'b', $c\n");
  EXPECT_EQ(get("jobs/" + job)["name"], "second");
  EXPECT_EQ(get("jobs/" + job)["time_limit_s"], 600);

  const std::string twice = fmt::format(
      R"(-H 'Idempotency-Key: k' --oauth2-bearer {} -d '{{"script":"true"}}' {}/api/v1/jobs)",
      own_token(), address);
  EXPECT_EQ(curl(twice).json()["id"], "2.testhost");
  EXPECT_EQ(curl(twice).json()["id"], "2.testhost");
  EXPECT_EQ(exit_status("2"), "0");
  EXPECT_TRUE(exists(sandbox().directory / "home/alice/STDIN.o2"));

  const auto refusal = [this](const Json& body) { return call("POST", "jobs", body).text; };
  EXPECT_THAT(refusal({{"script", "#PBS -l walltme=1\nid"}}), HasSubstr("walltime"));
  EXPECT_THAT(refusal({{"script", "#PBS -I\nid"}}), HasSubstr("needs qsub"));
  EXPECT_THAT(refusal({{"script", "id"}, {"options", {"-z"}}}), HasSubstr("only qsub itself"));
  EXPECT_THAT(refusal({{"script", "id"}, {"options", {"-q", "none"}}}), HasSubstr("Unknown queue"));
  EXPECT_THAT(refusal({{"script", "id"}, {"directory", "here"}}), HasSubstr("absolute"));
}

TEST_F(Api, PagesThroughJobsAndFiltersThem) {
  open();
  shell("sublet host drain testhost");
  become("bob");
  submit("true", "-h");
  submit("true", "-t 1-3");
  become("alice");
  submit("true", "-N \"$(printf 'caf\\351')\"");
  submit("true", "-q owner");
  EXPECT_EQ(all("jobs?limit=1", "id"), "1.testhost 2[].testhost 3.testhost 4.testhost");
  EXPECT_EQ(all("jobs?limit=2&tasks&user=bob", "id"),
            "1.testhost 2[1].testhost 2[2].testhost 2[3].testhost");
  EXPECT_EQ(all("jobs?state=q,w&queue=batch", "name"), "STDIN caf\uFFFD");
  EXPECT_THAT(get("jobs/3")["comment"], HasSubstr("drained"));
  EXPECT_EQ(get("jobs/2[2]")["user"], "bob");
  EXPECT_EQ(get("overview")["jobs"]["Q"], 5);
  EXPECT_EQ(call("DELETE", "jobs/3").status, 200);
  EXPECT_EQ(all("jobs?history=true", "id"), "3.testhost");
  EXPECT_EQ(call("DELETE", "jobs/3").status, 409);
  EXPECT_EQ(call("GET", "jobs/9").json()["code"], 15001);
}

TEST_F(Api, StreamsEventsAndGoesOnWhereAStreamEnded) {
  open();
  listen("first");
  submit("true");
  await_text("first", R"("event":"ended")");
  EXPECT_EQ(shell("sed -n 's/^data: //p' first | jq -r '.event // empty' | xargs"),
            "queued started ended");
  EXPECT_THAT(read("first"), HasSubstr(R"("before":"free","state":"running-preemptible")"));

  const std::string queued = shell("grep -B2 queued first | sed -n 's/^id: //p'");
  listen("second", "-H 'Last-Event-ID: " + queued + "'");
  await_text("second", R"("event":"ended")");
  EXPECT_EQ(shell("sed -n 's/^data: //p' second | jq -r '.event // empty' | xargs"),
            "started ended");

  kill_daemon("server");
  shell("sublet up");
  listen("third", "-H 'Last-Event-ID: " + queued + "'");
  await_text("third", "event: gap");
  shell("sublet token --revoke " + own_token());
  wait_until("the stream has ended", [&] { return attempt("pgrep curl").status != 0; });
}

TEST_F(Api, KeepsEachReclaimOnceAcrossARestart) {
  open();
  start_guest();
  const std::string guest = start_guest();
  const std::string owner = submit(wait_at("done"), "-q owner");
  wait_until("both guests are named", [&] { return await_reclaims(1)[0]["guest_count"] == 2; });
  const auto restart = [&] {
    become("");
    const Json before = get("reclaims");
    shell("qmgr -c 'set server kill_delay = 1'");  // whose commit comes after the reclaim's
    kill_daemon("server");
    shell("sublet up");
    await_state(guest, "S");
    EXPECT_EQ(get("reclaims"), before);
    become("alice");
  };
  restart();
  open_gate("done");
  await_state(guest, "R");
  shell("sublet host reclaim");
  wait_until("both guests are named", [&] { return await_reclaims(2)[0]["guest_count"] == 2; });
  restart();
  EXPECT_EQ(all("reclaims?limit=1", "cause"), "command job");
  EXPECT_EQ(await_reclaims(2)[1]["job"], owner);
  EXPECT_EQ(all("reclaims?host=other", "cause"), "");
}

TEST_F(Api, GivesMetricsThatPrometheusTakes) {
  REQUIRE(os::find_program("promtool"), "install prometheus");
  open("--cpus 2 --preempt requeue");
  add_image("tiny");
  start_guest();
  await_state(submit(wait_at("end"), "-q owner"), "R");
  EXPECT_EQ(await_reclaims(1)[0]["guests"][0]["fate"], "requeued");
  const std::string metrics = call("GET", "/metrics").text;
  write("metrics", metrics);
  EXPECT_EQ(shell("promtool check metrics <metrics"), "");
  for (const char* line :
       {"reclaim_seconds_count 1", R"(reclaim_seconds_bucket{le="+Inf"} 1)",
        R"(job_wait_seconds_count{queue="batch"} 1)", R"(jobs{queue="batch",state="Q"} 1)",
        R"(slots{state="running-priority"} 1)", R"(slots{state="down"} 0)",
        R"(hosts{holder="owner"} 1)", R"(cpus{use="owner"} 1)",
        R"(job_events_total{event="requeued"} 1)", R"(image_share_ratio{image="tiny"} 0)"})
    EXPECT_THAT(metrics, HasSubstr(fmt::format("\nsublet_{}\n", line)));
}

}  // namespace
}  // namespace sublet::test
