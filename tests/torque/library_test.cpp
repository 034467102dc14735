// libtorque, as Open OnDemand and MPI libraries call it.
#include <dlfcn.h>
#include <pbs_ifl.h>

#include "tests/support/network.hpp"
#include "tests/torque/torque_site.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;

using Listing = std::map<std::string, Attributes>;

Listing take(batch_status* first) {
  Listing listing;
  for (const batch_status* status = first; status != nullptr; status = status->next) {
    Attributes& attributes = listing[status->name];
    for (const attrl* each = status->attribs; each != nullptr; each = each->next)
      attributes[each->resource == nullptr ? each->name
                                           : fmt::format("{}.{}", each->name, each->resource)] =
          each->value;
  }
  pbs_statfree(first);
  return listing;
}

// A list's node, which C wants writable texts for.
template <class Node>
struct Item {
  Item(std::string its_name, std::string its_resource, std::string its_value, batch_op op = SET,
       Node* next = nullptr)
      : name(std::move(its_name)),
        resource(std::move(its_resource)),
        value(std::move(its_value)),
        node{next, name.data(), resource.empty() ? nullptr : resource.data(), value.data(), op} {}

  std::string name;
  std::string resource;
  std::string value;
  Node node;
};

using Library = TorqueSite;

TEST_F(Library, ServesOpenOnDemand) {
  REQUIRE_ROOT();
  for (const std::string_view name : words("pbs_connect pbs_disconnect pbs_default pbs_strerror "
                                           "pbs_statjob pbs_selstat pbs_statnode pbs_statque "
                                           "pbs_statserver pbs_statfree pbs_holdjob pbs_rlsjob "
                                           "pbs_deljob pbs_submit pbs_errno pbs_server"))
    EXPECT_NE(::dlsym(RTLD_DEFAULT, std::string(name).c_str()), nullptr) << name;
  ::setenv("SUBLET_DIR", cluster_dir().c_str(), 1);
  EXPECT_EQ(pbs_connect(nullptr), -PBSE_NOSERVER);
  open_site();
  submit(wait_at("go"), "-N first -A project -l nodes=1:ppn=2,walltime=600");
  EXPECT_EQ(shell("echo true | PBS_DEFAULT=testhost qsub -F 'a b' -h -r n -M a@b -m n -N app -S "
                  "/bin/bash -o o -e e -q batch -p 1 -A x -t 1-2 -V -d . "
                  "-a 209901010000.00 -W depend=after:1,afterok:1,afterany:1 -W x=advres:r -l "
                  "walltime=60 -l qos=high -l gpus=0 -l procs=2 -v HOME,PATH 2>/dev/null"),
            "2[].testhost");
  await_output("qstat -f 1", "session_id");

  EXPECT_LT(pbs_connect("elsewhere"), 0);
  const int server = pbs_connect(pbs_default());
  ASSERT_GT(server, 0);
  EXPECT_STREQ(pbs_server, "testhost");
  Attributes job = take(pbs_statjob(server, "1.testhost", nullptr, nullptr))["1.testhost"];
  EXPECT_EQ(job["job_state"] + job["Job_Owner"] + job["Account_Name"] +
                job["Resource_List.walltime"] + job["Resource_List.nodect"],
            "Ralice@testhostproject00:10:001");
  EXPECT_THAT(job["exec_host"], testing::EndsWith("/0-1"));
  EXPECT_TRUE(parse_unsigned(job["ctime"]) && parse_unsigned(job["start_time"]) &&
              job.contains("resources_used.cput"));

  Item<attrl> only("Job_Name", "", "");
  EXPECT_EQ(take(pbs_statjob(server, "2[]", &only.node, nullptr)),
            (Listing{{"2[1].testhost", {{"Job_Name", "app-1"}}},
                     {"2[2].testhost", {{"Job_Name", "app-2"}}}}));
  Item<attropl> alices("User_List", "", "alice", EQ);
  Item<attropl> longer("Resource_List", "walltime", "120", GT, &alices.node);
  EXPECT_EQ(take(pbs_selstat(server, &alices.node, nullptr)).size(), 3);
  EXPECT_EQ(take(pbs_selstat(server, &longer.node, nullptr)).size(), 1);
  EXPECT_EQ(take(pbs_statnode(server, "", nullptr, nullptr))["testhost-guest"]["np"], "4");
  EXPECT_EQ(take(pbs_statque(server, "batch", nullptr, nullptr))["batch"]["enabled"], "True");
  EXPECT_EQ(take(pbs_statserver(server, nullptr, nullptr))["testhost"]["server_state"], "Active");

  write("script", "echo $A\n");
  Item<attropl> variables("Variable_List", "", "A=from the library");
  Item<attropl> output("Output_Path", "", directory() / "said", SET, &variables.node);
  Item<attropl> joined("Join_Path", "", "oe", SET, &output.node);
  Item<attropl> held("Hold_Types", "", "u", SET, &joined.node);
  const std::unique_ptr<char, decltype(&std::free)> id(
      pbs_submit(server, &held.node, (directory() / "script").c_str(), "batch", nullptr),
      std::free);
  ASSERT_STREQ(id.get(), "3.testhost");
  EXPECT_EQ(
      pbs_holdjob(server, id.get(), "o", nullptr) + pbs_rlsjob(server, id.get(), "uo", nullptr), 0);
  EXPECT_EQ(exit_status("3"), "0");
  EXPECT_EQ(read("said"), "from the library\n");
  EXPECT_EQ(pbs_deljob(server, id.get(), nullptr), PBSE_BADSTATE);
  EXPECT_EQ(pbs_statjob(server, "99", nullptr, nullptr), nullptr);
  EXPECT_EQ(pbs_errno, PBSE_UNKJOBID);
  EXPECT_THAT(pbs_strerror(pbs_errno), HasSubstr("Unknown Job Id"));
  EXPECT_EQ(pbs_deljob(server, "all", nullptr) + pbs_errno + pbs_disconnect(server), 0);
}

using TaskInterface = NetworkTest;

TEST_F(TaskInterface, SpawnsSignalsAndLeavesTasksOnEveryNode) {
  REQUIRE_ROOT();
  init_server();
  for (const char* host : {"n1", "n2"}) {
    add_machine(host);
    join(host, "--cpus 2");
  }
  shell("qmgr -c 'set server acl_roots = root'");
  EXPECT_EQ(attempt(SUBLET_TM_PROGRAM).output, "tm_init says 17005\n");
  const std::string job =
      submit(SUBLET_TM_PROGRAM "; touch finalized; until [ -e outlived ]; do sleep 0.02; done",
             "-l nodes=n1:ppn=2+n2");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(output(job),
            "3 nodes\nslot 0 of n1 says hello\nstatus 10\nslot 1 of n1 says hello\nstatus 11\nslot "
            "2 of n2 says hello\nstatus 12\nstatus 42\n");
  shell(
      "printf '#include <tm.h>\\n#include <pbs_ifl.h>\\nint main(void) { return !tm_finalize(); }' "
      ">plain.c && gcc -Wall -Werror plain.c $(" SUBLET_BIN
      "/pbs-config --cflags --libs) && ./a.out");
}

}  // namespace
}  // namespace sublet::test
