// sublet-openstack and the server, against the stand-in.
#include "tests/cloud/openstack.hpp"

#include "tests/cloud/cloud_test.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;
using Fate = OpenStack::Fate;
using State = OpenStack::State;

class OpenStackPool : public CloudTest {
 protected:
  void SetUp() override {
    CloudTest::SetUp();
    if (IsSkipped()) return;
    cloud_.emplace(command());
    log_in_with("username = 'sublet'\npassword = 's\"cret'\nproject_name = 'batch'");
  }

  void TearDown() override {
    attempt_on(server(), "sublet down");
    cloud_.reset();
    CloudTest::TearDown();
  }

  void log_in_with(const std::string& keys) const {
    os::replace_file(
        cluster_dir() / "openstack.toml",
        fmt::format("auth_url = '{}/'\nregion_name = 'Two'\n{}\n", cloud_->auth_url(), keys));
  }

  void start(const std::string& keys = "max = 1") {
    configure(
        pool("burst",
             "openstack = 'openstack.toml'\nimage = 'an-id'\nflavor = 'm1.small'\nidle_time = 1\n" +
                 keys));
  }

  // And leaves no instance behind.
  void expect_success(const std::string& job, std::size_t requests) {
    EXPECT_EQ(exit_status(job), "0");
    EXPECT_EQ(attribute(job, "start_count"), "1");
    await_instances(0);
    wait_until("the cloud is empty",
               [&] { return with([](State& state) { return state.servers.empty(); }); });
    EXPECT_EQ(with([](State& state) { return state.requests.size(); }), requests);
  }

  template <class Use>
  std::invoke_result_t<Use, State&> with(const Use& use) {
    return cloud_->with_state(use);
  }
  OpenStack& cloud() { return *cloud_; }

 private:
  std::optional<OpenStack> cloud_;
};

TEST_F(OpenStackPool, AsksForWhatItsPoolSaysAndOutlastsItsToken) {
  start(
      "max = 1\nnetworks = ['net-a', 'net-b']\nsecurity_groups = 'batch'\nkey_name = 'admin'\nzone "
      "= 'nova'");
  const std::string job = submit("touch started\n" + wait_at("end"));
  await_file("started");
  nlohmann::json wish = with([](State& state) { return state.requests.at(0); });
  wish.erase("name");
  wish.erase("user_data");
  EXPECT_EQ(wish,
            nlohmann::json::parse(R"({"imageRef": "an-id", "flavorRef": "42", "key_name": "admin",
    "networks": [{"uuid": "net-a"}, {"uuid": "net-b"}], "security_groups": [{"name": "batch"}],
    "availability_zone": "nova"})"));
  with([](State& state) { state.tokens.clear(); });
  open_gate("end");
  expect_success(job, 1);
  EXPECT_THAT(with([](State& state) { return state.logins; }),
              testing::AllOf(testing::Ge(2), testing::Le(4)));
  EXPECT_THAT(log_of(server(), "server"), testing::Not(HasSubstr("401")));
}

TEST_F(OpenStackPool, FindsItsOwnStraysOnEveryPageAndLeavesTheRest) {
  log_in_with("application_credential_id = 'lab'\napplication_credential_secret = 'word'");
  start("min = 1\nmax = 1");
  await_slot("burst-1", "free");
  const std::string name = with([](State& state) { return state.requests.at(0).at("name"); });
  for (const char* other : {"database", "sublet-00000000-burst-1-abcdef"})
    cloud().add_server(other);
  for (const char* end : {"1", "2", "3", "4"}) cloud().add_server(name + end);
  wait_until("the strays are gone",
             [&] { return with([](State& state) { return state.servers.size() == 3; }); });
  EXPECT_GT(with([](State& state) { return state.later_pages; }), 0);
  EXPECT_EQ(exit_status(submit("true")), "0");
  EXPECT_EQ(with([](State& state) { return state.requests.size(); }), 1);
}

TEST_F(OpenStackPool, WaitsOutItsQuota) {
  with([](State& state) { state.quota = 0; });
  start();
  const std::string job = submit("true");
  await_listed("Nova answers 403: Quota exceeded for instances");
  await_comment(job, "Quota exceeded");
  with([](State& state) { state.quota = 1; });
  as_root("sublet cloud retry burst");
  expect_success(job, 1);
}

TEST_F(OpenStackPool, RepeatsWhatIsSafeToRepeat) {
  with([](State& state) {
    state.statuses = {{"GET", {503, 429, 500}}, {"POST", {429}}, {"DELETE", {502, 429}}};
  });
  start();
  expect_success(submit("true"), 1);
  EXPECT_THAT(log_of(server(), "server"), testing::Not(HasSubstr("Nova answers")));
}

TEST_F(OpenStackPool, DeletesAnInstanceThatAFailedRequestHasMade) {
  with([](State& state) { state.fates = {Fate::reply_is_an_error}; });
  start();
  expect_success(submit("true"), 2);
  EXPECT_THAT(log_of(server(), "server"), HasSubstr("Nova answers 500: Unexpected API Error."));
}

TEST_F(OpenStackPool, ReplacesAnInstanceInError) {
  with([](State& state) { state.fates = {Fate::error}; });
  start();
  expect_success(submit("true"), 2);
  EXPECT_THAT(log_of(server(), "server"), HasSubstr("has failed: No valid host was found."));
}

TEST_F(OpenStackPool, ReplacesAnInstanceThatNeverJoins) {
  with([](State& state) { state.fates = {Fate::never_joins}; });
  start(fmt::format("max = 1\nboot_timeout = {}", 5 * slowdown()));
  const std::string job = submit("true");
  await_comment(job, "Waiting for host burst-1 to start");
  expect_success(job, 2);
  EXPECT_THAT(log_of(server(), "server"), HasSubstr("did not join within"));
}

TEST_F(OpenStackPool, KeepsAnInstanceWhoseReplyACrashHasLost) {
  with([](State& state) { state.fates = {Fate::reply_is_held}; });
  start();
  const std::string job = submit("true");
  wait_until("the request has come",
             [&] { return with([](State& state) { return state.holds_a_reply; }); });
  kill_daemon("server");
  as_root("sublet up");
  with([](State& state) { state.holds_a_reply = false; });
  expect_success(job, 1);
}

TEST_F(OpenStackPool, SaysWhatIsWrongWithItsCredentials) {
  log_in_with("username = 'sublet'\npassword = 'wrong'\nproject_name = 'batch'");
  start();
  await_listed("Keystone answers 401");
  log_in_with("username = 'sublet'");
  await_listed("openstack.toml:1: it needs application_credential_id");
  EXPECT_THAT(attempt_on(server(), "chmod 644 cluster/openstack.toml; sublet cloud reload").output,
              HasSubstr("chmod 600"));
}

}  // namespace
}  // namespace sublet::test
