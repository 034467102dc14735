// Who may do what through the web, and with which proof.
#include "tests/support/kdc.hpp"
#include "tests/web/web_site.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class WebAccess : public WebSite {
 protected:
  Answer with(const std::string& token, const std::string& path, const std::string& more = "") {
    return curl(fmt::format("--oauth2-bearer {} {} {}/api/v1/{}", token, more, address, path));
  }
};

TEST_F(WebAccess, KeepsAnotherUsersJobAndEnvironmentOutOfReach) {
  open();
  const std::string job = start_guest();
  for (const auto& [method, verb] :
       {std::pair{"DELETE", ""}, {"POST", "/hold"}, {"POST", "/release"}})
    EXPECT_EQ(call(method, "jobs/" + job + verb).status, 403) << verb;
  EXPECT_EQ(call("DELETE", "jobs/all").status, 404);
  EXPECT_EQ(call("POST", "hosts/testhost/drain").status, 403);
  EXPECT_EQ(call("POST", "jobs", {{"script", "id"}, {"options", {"-P", "bob"}}}).status, 403);
  EXPECT_EQ(attribute(job, "job_state"), "R");
  EXPECT_EQ(attribute(job, "Hold_Types"), "n");

  const auto all_that_is_shown = [&] {
    return get("jobs/" + job).dump() + get("jobs").dump() + get("cim/Linux_ClusterJob").dump() +
           shell(fmt::format("wbemcli ei http://me:{}@127.0.0.1:15580/root/cimv2:Linux_ClusterJob",
                             own_token()));
  };
  EXPECT_THAT(all_that_is_shown(), Not(HasSubstr("swordfish")));
  become("");
  shell("qmgr -c 'set server operators += alice'");
  become("alice");
  EXPECT_THAT(all_that_is_shown(), Not(HasSubstr("swordfish")));
  EXPECT_EQ(call("POST", "hosts/testhost/drain").status, 200);
  become("bob");
  EXPECT_THAT(get("jobs/" + job).dump(), HasSubstr("SECRET=swordfish"));
  EXPECT_THAT(get("cim/Linux_ClusterJob/" + job).dump(), HasSubstr("SECRET=swordfish"));
  EXPECT_EQ(call("POST", "hosts/testhost/reclaim").status, 403);
}

TEST_F(WebAccess, HidesOthersJobsEverywhereWhenTheServerDoes) {
  open();
  shell("qmgr -c 'set server query_other_jobs = False'");
  const std::string job = start_guest();
  const std::string own = submit(wait_at("end"), "-q owner");
  await_state(own, "R");
  EXPECT_EQ(all("jobs", "id"), own);
  EXPECT_EQ(all("cim/Linux_ClusterJob", "name"), own);
  for (const std::string& path :
       {"jobs/" + job, "jobs/" + job + "/why", "cim/Linux_ClusterJob/" + job})
    EXPECT_EQ(call("GET", path).status, 403) << path;
  wait_until("the reclaim is shown", [&] { return !get("reclaims")["items"].empty(); });
  for (const char* path : {"hosts", "reclaims", "usage", "overview"})
    EXPECT_THAT(get(path).dump(), Not(HasSubstr("bob"))) << path;
  const std::string events = shell(fmt::format(
      "curl -sN --oauth2-bearer {} '{}/api/v1/events?after=1' >events & "
      "until grep -q guest_count events; do sleep 0.02; done; kill $!; wait; cat events",
      own_token(), address));
  EXPECT_THAT(events, HasSubstr(R"("user":"alice")"));
  EXPECT_THAT(events, Not(HasSubstr("bob")));
}

TEST_F(WebAccess, TakesATokenOnlyWhileItLasts) {
  open();
  become("alice");
  EXPECT_EQ(curl(fmt::format("{}/api/v1/me", address)).status, 401);
  EXPECT_EQ(curl(fmt::format("-u alice:{} {}/api/v1/me", own_token(), address)).status, 401);
  EXPECT_EQ(with(own_token().substr(0, 15) + std::string(48, '0'), "me").status, 401);
  const std::string brief = shell("sublet token --for 1");
  wait_until("it has expired", [&] { return with(brief, "me").status == 401; });

  const Json made = Json::parse(shell("sublet token --read-only --label 'for graphs' --json"));
  const std::string reader = made["token"];
  const std::string id = made["id"];
  EXPECT_EQ(with(reader, "jobs").status, 200);
  EXPECT_THAT(with(reader, "jobs", R"(-d '{"script":"true"}')").text, HasSubstr("read-only"));
  EXPECT_EQ(with(reader, "hosts/testhost/reclaim", "-X POST").status, 403);
  EXPECT_THAT(attempt("sublet token --for 400d").output, HasSubstr("from 1s to 366d"));

  become("bob");
  EXPECT_THAT(shell("sublet token --list"), Not(HasSubstr(id)));
  EXPECT_THAT(attempt("sublet token --revoke " + id).output, HasSubstr("you have no such token"));
  become("");
  kill_daemon("server");
  shell("sublet up");
  EXPECT_THAT(shell("sublet token --list"), HasSubstr("for graphs"));
  EXPECT_EQ(attempt("grep -r " + reader.substr(15) + " cluster/server cluster/*.log").output, "");
  EXPECT_EQ(with(reader, "me").json()["name"], "alice");
  shell("sublet token --revoke " + id);
  EXPECT_EQ(with(reader, "me").status, 401);
}

TEST_F(WebAccess, FollowsTheServersListsAndTheAccount) {
  open();
  shell("qmgr -c 'set server acl_users = bob, acl_user_enable = True'");
  become("alice");
  for (const char* path : {"overview", "hosts", "/metrics", "events", "cim/Linux_Cluster"})
    EXPECT_EQ(call("GET", path).status, 403) << path;
  become("");
  const std::string accounts = os::read_file("/etc/passwd");
  shell("sed s/61002:61002/61003:61002/ /etc/passwd >passwd; cat passwd >/etc/passwd; qterm");
  wait_until("the server has stopped", [&] { return attempt("pgrep sublet-server").status != 0; });
  shell("sublet up");
  become("bob");
  EXPECT_THAT(call("GET", "me").text, HasSubstr("account is no more"));
  become("");
  write("passwd", accounts);
  shell("cat passwd >/etc/passwd");
}

TEST_F(WebAccess, TakesKerberosOnceAndNotFromAnotherSitesPage) {
  REQUIRE(Kdc::is_installed(), "install krb5-kdc, krb5-admin-server and krb5-user");
  const Kdc kdc(directory() / "kdc");
  kdc.add_service("HTTP/testhost@HOME.TEST", directory() / "web.keytab");
  open();
  shell("echo \"keytab = '$PWD/web.keytab'\" >>cluster/web.toml; sublet up");
  const std::string negotiating = "--negotiate -u : --resolve testhost:15580:127.0.0.1 ";
  const std::string api = " http://testhost:15580/api/v1/";
  become("alice");
  EXPECT_EQ(curl(negotiating + api + "me").status, 401);
  shell(Kdc::kinit("alice"));
  EXPECT_EQ(curl(negotiating + api + "me").json()["name"], "alice");

  const std::string submission = negotiating + R"(-d '{"script":"true","options":["-h"]}')";
  EXPECT_EQ(curl(submission + " -H 'Origin: http://other.test'" + api + "jobs").status, 403);
  const std::string job = curl(submission + api + "jobs").json()["id"];
  EXPECT_EQ(attribute(job, "principal"), "alice@HOME.TEST");

  const std::string proof = shell("curl -sv " + negotiating + api +
                                  "me 2>&1 | sed -n 's/^> \\(Authorization.*\\)\\r/\\1/p'");
  EXPECT_THAT(curl("-H " + shell_quote(proof) + " " + address + "/api/v1/me").text,
              HasSubstr("replay"));
  shell(Kdc::kinit("root"));
  EXPECT_EQ(curl(negotiating + api + "me").json()["operator"], false);
}

}  // namespace
}  // namespace sublet::test
