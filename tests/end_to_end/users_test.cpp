// Who may do and see what.
#include "common/os/socket.hpp"
#include "common/wire/client.hpp"
#include "tests/end_to_end/setups.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using Users = RootCluster;

TEST_F(Users, RunAsThemselvesWithAllTheirGroups) {
  up();
  become("alice");
  const std::string job = submit("id -un; id -Gn; echo $USER $HOME; touch made");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(output(job),
            fmt::format("alice\nalice lab\nalice {}/home/alice\n", sandbox().directory.string()));
  EXPECT_EQ(shell("stat -c %U made " + job + ".out"), "alice\nalice");
}

TEST_F(Users, ActOnlyOnTheirOwnJobsAndSeeNoOtherEnvironment) {
  up();
  become("alice");
  const std::string job = submit("true", "-h -v SECRET=swordfish");
  EXPECT_THAT(attribute(job, "Variable_List"), HasSubstr("SECRET=swordfish"));

  become("bob");
  EXPECT_EQ(attribute(job, "Job_Owner"), "alice@testhost");
  EXPECT_THAT(shell("qstat -f -1"), Not(HasSubstr("swordfish")));
  EXPECT_EQ(attempt("grep -rs swordfish cluster").output, "");
  for (const char* command : {"qdel", "qhold", "qrls"})
    EXPECT_EQ(attempt(fmt::format("{} {}", command, job)).status, 159);
  shell("qdel all");
  EXPECT_THAT(attempt("qmgr -c 'set server managers = bob'").output,
              HasSubstr("Unauthorized Request"));
  EXPECT_NE(attempt("sublet down").status, 0);
  EXPECT_EQ(attribute(job, "job_state"), "H");

  become("");
  shell("qmgr -c 'set server query_other_jobs = False'");
  become("bob");
  EXPECT_EQ(shell("qstat"), "");
  EXPECT_EQ(attempt("qstat " + job).status, 159);
}

TEST_F(Users, NeedToBeListedForTheOwnersQueue) {
  up();
  become("alice");
  const os::Finished refused = attempt("echo true | qsub -q owner");
  EXPECT_EQ(refused.status, 159);
  EXPECT_THAT(refused.output, HasSubstr("qmgr -c 'set queue owner acl_users += alice'"));
  EXPECT_EQ(attempt(fmt::format("echo true | qsub -l nodes={}", owner_slot)).status, 190);

  become("");
  shell("qmgr -c 'set queue owner acl_users += alice'");
  become("alice");
  EXPECT_EQ(exit_status(submit("true", "-q owner")), "0");
}

TEST_F(Users, CannotMakeRootWriteThroughALink) {
  up();
  shell("echo precious >roots-file; chmod 600 roots-file");
  become("alice");
  shell("mkdir logs; ln -s ../roots-file logs/out");
  EXPECT_THAT(await_state(submit("echo overwritten", "-o logs/out"), "H")["comment"],
              HasSubstr("Permission denied"));
  EXPECT_EQ(read("roots-file"), "precious\n");
}

TEST_F(Users, CannotReachAnAgentOrAnotherUsersScript) {
  up("--cpus 2");
  become("alice");
  submit("echo $0 >path; " + wait_at("stop"));
  wait_until("the script's path is known", [&] { return !read("path").empty(); });
  become("bob");
  const std::string job = submit(
      "for s in cluster/host/slots/testhost-guest/agent.sock $(cat path) /proc/1/fd/3; do\n"
      "  [ -r $s ] || [ -w $s ] && echo $s\ndone; true");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(output(job), "");
}

TEST_F(Users, CannotPoseAsAHostOrHarmTheServerWithNonsense) {
  up();
  const os::ClusterDir dir(cluster_dir());
  pb::Request hello;
  hello.mutable_host_hello()->mutable_description()->set_name("testhost");
  ASSERT_EQ(::seteuid(bob_uid), 0);
  EXPECT_THAT([&] { wire::Client(dir).call(hello); },
              testing::ThrowsMessage<Error>(HasSubstr("server's own user")));
  for (const std::string& bytes :
       {std::string(64, '\xff'), wire::frame("\xff\xff\xff"), wire::frame("") + wire::frame("")}) {
    os::send_with_descriptors(os::try_connect(dir.server_socket()).get(), bytes, {});
  }
  const os::Fd stalled = os::try_connect(dir.server_socket());
  os::send_with_descriptors(stalled.get(), wire::frame("half a request").substr(0, 9), {});
  ASSERT_EQ(::seteuid(0), 0);
  EXPECT_EQ(exit_status(submit("true")), "0");
}

TEST_F(Users, CannotUseUpTheServersConnections) {
  shell("ulimit -n 256 && sublet up");
  std::vector<os::Fd> idle(300);
  ASSERT_EQ(::seteuid(bob_uid), 0);
  for (os::Fd& connection : idle) connection = os::try_connect(cluster_dir() / "server.sock");
  ASSERT_EQ(::seteuid(0), 0);
  become("alice");
  EXPECT_EQ(exit_status(submit("true")), "0");
}

TEST_F(Users, WithoutRootGetAPrivateClusterAndLearnItsLimits) {
  become("alice");
  EXPECT_THAT(attempt("sublet up --driver lxc").output, HasSubstr("containers need root"));
  up();
  EXPECT_THAT(shell("sublet up"), HasSubstr("memory and CPU limits are not enforced"));
  become("bob");
  EXPECT_THAT(attempt("qstat").output, HasSubstr("Permission denied"));
  become("");
  EXPECT_EQ(attempt("echo true | qsub").status, 177);
}

TEST_F(Users, WhoCouldReplaceRootsClusterAreWarnedOf) {
  EXPECT_THAT(shell("sublet up"),
              HasSubstr("other users can change " + directory().string() + ","));
  EXPECT_THAT(shell("chmod +t .; sublet up"), Not(HasSubstr("other users can change")));
  EXPECT_THAT(shell("chmod 1777 cluster; sublet up"), HasSubstr("other users can change"));
}

}  // namespace
}  // namespace sublet::test
