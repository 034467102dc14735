// A stand-in for a Redfish controller. The test plays the machine: it fetches what iPXE would, and
// joins with a real host daemon.
#include <mutex>

#include "images/netboot/netboot.pb.h"
#include "tests/metal/metal_test.hpp"
#include "tests/support/web_server.hpp"

namespace sublet::test {
namespace {

using httplib::Request;
using httplib::Response;
using testing::HasSubstr;
using Json = nlohmann::json;

class Controller {
 public:
  Controller() {
    web_.routes.set_pre_routing_handler([](const Request& request, Response& response) {
      if (request.get_header_value("Authorization") == "Basic YWRtaW46c2VjcmV0")
        return httplib::Server::HandlerResponse::Unhandled;
      answer(response, 401, {{"error", {{"message", "Wrong password"}}}});
      return httplib::Server::HandlerResponse::Handled;
    });
    web_.routes.Get("/redfish/v1/Systems", [](const Request&, Response& response) {
      answer(response, 200,
             Json::parse(R"({"Members": [{"@odata.id": "/redfish/v1/Systems/S1"}]})"));
    });
    web_.routes.Get("/redfish/v1/Systems/S1", [this](const Request&, Response& response) {
      response.set_header("ETag", "W/\"7\"");
      answer(response, 200,
             {{"PowerState", is_on ? "On" : "Off"},
              {"Actions", {{"#ComputerSystem.Reset", {{"target", "/reset"}}}}}});
    });
    web_.routes.Patch("/redfish/v1/Systems/S1", [this](const Request& request, Response& response) {
      boots_from_network_ = Json::parse(request.body) == Json::parse(R"({"Boot":
        {"BootSourceOverrideTarget": "Pxe", "BootSourceOverrideEnabled": "Once"}})");
      response.status = request.get_header_value("If-Match") == "W/\"7\"" ? 204 : 428;
    });
    web_.routes.Post("/reset", [this](const Request& request, Response& response) {
      const bool on = Json::parse(request.body).at("ResetType") == "On";
      response.status = is_on.exchange(on) == on ? 409 : 204;
      if (on && boots_from_network_.exchange(false)) ++boots;
    });
    web_.start();
  }

  const std::string& url() const { return web_.url(); }

  std::atomic<bool> is_on = true;
  std::atomic<int> boots = 0;

 private:
  std::atomic<bool> boots_from_network_ = false;
  WebServer web_;
};

class Metal : public MetalTest {
 protected:
  void SetUp() override {
    MetalTest::SetUp();
    if (IsSkipped()) return;
    add_machine("m1");
    controller_.emplace();
  }

  void TearDown() override {
    controller_.reset();
    MetalTest::TearDown();
  }

  void start(const std::string& keys = "", const std::string& network = "") {
    configure(fmt::format("ip = '{}'\nredfish = '{}'\n{}", ipv4("m1"), controller_->url(), keys),
              network);
    become("alice");
  }

  std::string curl(const std::string& path) const {
    return fmt::format("curl --silent --fail http://{}:15581/{}/{}", boot_server, mac, path);
  }

  // As far as its image.
  pb::DisklessPlan load(int boot) {
    wait_until("m1 is switched on", [&] { return controller_->boots == boot; });
    const std::string script =
        shell_on("m1", "sublet down >/dev/null; rm -rf $SUBLET_DIR; " + curl("script"));
    const std::string kernel(words(script).at(2));
    EXPECT_EQ("files/" + shell_on("m1", curl(kernel) + " | sha256sum | cut -c-64"), kernel);
    shell_on("m1", curl("plan") + " | busybox cpio -iu");
    pb::DisklessPlan plan;
    EXPECT_TRUE(plan.ParseFromString(read("plan")));
    EXPECT_EQ(shell_on("m1", curl("files/" + plan.image().digest()) + " | sha256sum | cut -c-64"),
              plan.image().digest());
    write("m1.toml", plan.host_config());
    return plan;
  }

  os::Finished join_by(const pb::DisklessPlan& plan) {
    return attempt_on("m1", fmt::format("sublet host join {} --config m1.toml", plan.token()));
  }

  // Returns the image's name.
  std::string boot(int number) {
    const pb::DisklessPlan plan = load(number);
    EXPECT_EQ(join_by(plan).status, 0);
    return plan.image().name();
  }

  void report(pb::BootProgress::Verdict verdict, const std::string& text) {
    pb::BootProgress progress;
    progress.set_verdict(verdict);
    progress.set_text(text);
    write("progress", progress.SerializeAsString());
    shell_on("m1", curl("progress") +
                       " -H 'Content-Type: application/octet-stream' --data-binary @progress");
  }

  Controller& controller() { return *controller_; }

  std::string boot_server{sandbox_host};

 private:
  std::optional<Controller> controller_;
};

TEST_F(Metal, IsRebootedForAnotherImageOnlyOnceItsJobHasEndedAndIsThenSwitchedOff) {
  start("idle_time = 2");
  const std::string first = submit("touch started\n" + wait_at("end"), "-l nodes=1:one");
  await_comment(first, "Waiting for host m1 to start");
  EXPECT_EQ(boot(1), "one");
  await_file("started");
  EXPECT_NE(attempt_on("m1", curl("plan")).status, 0);
  const std::string second = submit("true", "-l nodes=1:two");
  kill_daemon("server");
  shell_on(server(), "sublet up");
  await_slot("m1", "running");
  EXPECT_EQ(controller().boots, 1);

  open_gate("end");
  EXPECT_EQ(exit_status(first), "0");
  EXPECT_EQ(boot(2), "two");
  EXPECT_EQ(exit_status(second), "0");
  await_power("off");
  EXPECT_FALSE(controller().is_on);
  EXPECT_THAT(shell("sublet status"), HasSubstr("off"));
}

TEST_F(Metal, FollowsTheRatiosWithNoJobAndStaysOnForThem) {
  shell("sublet image set one --at-least 1");
  start("idle_time = 1");
  EXPECT_EQ(boot(1), "one");
  await_power("on");
  EXPECT_EQ(exit_status(submit("true", "-l nodes=1:one")), "0");
  shell_on(server(), "sublet image set one --at-least none");
  await_power("off");
  EXPECT_EQ(controller().boots, 1);
}

TEST_F(Metal, ThatDoesNotComeBackIsSetAsideWithTheReason) {
  start(fmt::format("boot_timeout = {}", 8 * slowdown()));
  const std::string job = submit("true", "-l nodes=1:one");
  const pb::DisklessPlan plan = load(1);
  EXPECT_NE(attempt_on(server(), curl("plan")).status, 0) << "another machine gets its token";
  report(pb::BootProgress::GOES_ON, "it unpacks its image");
  await_power("set-aside");
  EXPECT_THAT(listed("note"), HasSubstr("the last news is that it unpacks its image"));
  EXPECT_THAT(shell("pbsnodes -ln"), HasSubstr("has not come up"));
  EXPECT_EQ(attribute(job, "job_state"), "Q");
  EXPECT_THAT(join_by(plan).output, HasSubstr("withdrawn"));

  kill_daemon("server");
  shell_on(server(), "sublet up");
  EXPECT_EQ(listed("power"), "set-aside");
  shell_on(server(), "sublet metal retry m1");
  boot(2);
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(attribute(job, "start_count"), "1");
}

TEST_F(Metal, BlamesAnImageThatDoesNotBootAndBeginsAgainAfterACrash) {
  start();
  const std::string job = submit("true", "-l nodes=1:one");
  load(1);
  report(pb::BootProgress::IMAGES_FAULT, "the image has no /bin/sh");
  await_log(server(), "server", "image one did not boot in slot m1");
  const pb::DisklessPlan stale = load(2);
  kill_daemon("server");
  shell_on(server(), "sublet up");
  EXPECT_NE(join_by(stale).status, 0);
  boot(3);
  EXPECT_EQ(exit_status(job), "0");
}

TEST_F(Metal, WhoseControllerRefusesIsSetAside) {
  os::replace_file(cluster_dir() / "password", "wrong");
  start();
  const std::string job = submit("true");
  await_power("set-aside");
  EXPECT_THAT(listed("note"), HasSubstr("answers 401: Wrong password"));
  shell("qdel " + job);
  os::replace_file(cluster_dir() / "metal.toml", "");
  shell_on(server(), "sublet metal reload");
  EXPECT_NE(attempt("pbsnodes m1").status, 0);
}

TEST_F(Metal, GetsItsFilesFromItsRelayOnceThatIsBack) {
  add_machine("rack");
  join("rack", "--login");
  kill_daemon("rack", "hostd");
  boot_server = "rack";
  start("", "relay = 'rack'");
  const std::string job = submit("true", "-l nodes=1:two");
  await_power("set-aside");
  EXPECT_THAT(listed("note"), HasSubstr("the daemon of host rack is not connected"));
  shell_on("rack", "sublet up");
  const pb::DisklessPlan plan = load(1);
  for (const char* asked : {"testhost", "rack"}) {
    boot_server = asked;
    EXPECT_NE(attempt_on("rack", curl("plan")).status, 0) << "a user of the relay gets the token";
  }
  EXPECT_EQ(join_by(plan).status, 0);
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(shell_on("rack", "ls $SUBLET_DIR/host/netboot/cache | wc -l"), "2");
  EXPECT_EQ(shell_on("rack", "ss -Huln sport = :67 | wc -l"), "1");
  EXPECT_EQ(shell_on(server(), "ss -Huln sport = :67"), "");
}

}  // namespace
}  // namespace sublet::test
