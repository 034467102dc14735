// The schema's worked example, on seven real hosts.
#include "tests/web/web_site.hpp"

namespace sublet::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class Cim : public WebSite {
 protected:
  void SetUp() override {
    WebSite::SetUp();
    if (IsSkipped()) return;
    REQUIRE(os::find_program("wbemcli"), "install sblim-wbemcli");
  }

  void set_the_example_up() {
    init_server();
    for (const auto& [host, groups] : {std::pair{"a", "CR1"},
                                       {"b", "CR2"},
                                       {"c", "CR2"},
                                       {"d", "CR2"},
                                       {"e", "CR1"},
                                       {"f", "CR1,CR2"},
                                       {"g", "CR2"}}) {
      add_machine(host);
      join_with(host,
                fmt::format("[host]\ncpus = 1\n[[slot]]\nname = '{}-slot'\ndriver = 'native'\n"
                            "properties = '{}'\n",
                            host, groups));
    }
    shell("for q in x y z; do qmgr -c \"create queue $q enabled = True, started = True\"; done");
    turn_web_on();
    become("alice");
    const std::string script = wait_at("end");
    submit(script, "-N a -q x -h");
    submit(script, "-N b -q x -h -l nodes=1:CR1,walltime=26:00:05");
    await_state(submit(script, "-N c -l nodes=a:CR1+e:CR1"), "R");
    submit(script, "-N d -q x -h");
    submit(script, "-N e -q y -h -l nodes=1:CR1");
    await_state(submit(script, "-N f -l nodes=d:CR2+f:CR2+g:CR2"), "R");
  }

  std::string wbemcli(const std::string& verb, const std::string& object) const {
    return attempt(
               fmt::format("wbemcli {} {}", verb,
                           shell_quote(fmt::format("http://alice:{}@127.0.0.1:15580/root/cimv2:{}",
                                                   own_token(), object))))
        .output;
  }

  // The values of one property in what wbemcli prints.
  std::string values(const std::string& verb, const std::string& object,
                     const std::string& property) const {
    write("printed", wbemcli("-nl " + verb, object));
    return shell(fmt::format("sed -n 's/^-{}=//p; /Exception/p' printed | xargs", property));
  }

  std::string host(const std::string& name) const {
    return fmt::format(R"(Linux_ClusterHost.CreationClassName="Linux_ClusterHost",Name="{}")",
                       name);
  }
};

TEST_F(Cim, GivesTheWorkedExamplesAnswers) {
  set_the_example_up();
  const std::string cr1 = R"(Linux_ClusterResource.CollectionID="CR1")";
  const std::string cr2 = R"(Linux_ClusterResource.CollectionID="CR2")";
  const std::string runs = "ai -ac Linux_ExecutionHost";
  const std::string holds = "ai -ac Linux_ClusterJobInQueue";
  const std::string groups = "ai -ac Linux_ClusterHostInResource";
  EXPECT_EQ(values("ei", "Linux_ClusterHost", "Name"), "a b c d e f g");
  EXPECT_EQ(values(groups, cr1, "Name"), "a e f");
  EXPECT_EQ(values(groups, cr2, "Name"), "b c d f g");
  EXPECT_EQ(values(groups, host("f"), "CollectionID"), "CR1 CR2");
  EXPECT_EQ(values(runs, host("a"), "ElementName"), "c");
  EXPECT_EQ(values(runs, host("d"), "ElementName"), "f");
  EXPECT_EQ(values(runs, host("c"), "ElementName"), "");
  EXPECT_EQ(values(runs, R"(Linux_ClusterJob.Name="6.testhost")", "Name"), "d f g");
  EXPECT_EQ(values(holds, R"(Linux_ClusterQueue.Name="x")", "ElementName"), "a b d");
  EXPECT_EQ(values(holds, R"(Linux_ClusterQueue.Name="y")", "ElementName"), "e");
  EXPECT_EQ(values(holds, R"(Linux_ClusterQueue.Name="z")", "ElementName"), "");
  EXPECT_EQ(values("ai -arc Linux_ClusterJob", cr1, "ElementName"), "b c e");
  EXPECT_EQ(values("ai -ac Linux_ClusterJobInResource", cr2, "ElementName"), "f");

  EXPECT_THAT(wbemcli("ei", "Linux_Cluster"),
              AllOf(HasSubstr("NumberOfHosts=7,"), HasSubstr("NumberOfAssignedHosts=5,"),
                    HasSubstr("NumberOfAvailableCPUs=2,"), HasSubstr("NumberOfJobsHeld=4,")));
  EXPECT_EQ(values("ei", "Linux_ClusterResource", "NumberOfJobs"), "3 1");
  EXPECT_EQ(values("gi", R"(Linux_ClusterJob.Name="2.testhost")", "MaxOfWallTime"),
            "00000001020005.000000:000");

  EXPECT_EQ(all("cim/Linux_ClusterHost/f/Linux_ClusterHostInResource", "name"), "CR1 CR2");
  EXPECT_EQ(all("cim/linux_clusterjob/3.testhost/Linux_ExecutionHost?limit=1", "name"), "a e");
  EXPECT_EQ(all("cim/Linux_ClusterQueue/z/Linux_ClusterJobInQueue", "name"), "");
  EXPECT_EQ(get("cim/Linux_ExecutionHost")["items"].size(), 5);
  EXPECT_EQ(all("hosts?limit=2&holder=jobs", "name"), "a d e f g");
}

TEST_F(Cim, ListsEveryClassAndChangesNothing) {
  open();
  const std::string job = start_guest();
  submit("true", "-h -N \"$(printf '<a>&\\351')\" -v \"A=$(printf 'x\\001]]>')\"");
  const std::string classes = wbemcli("ecn", "");
  EXPECT_EQ(split(trim(classes), '\n').size(), 17);
  for (const std::string_view line : split(trim(classes), '\n')) {
    const std::string name(line.substr(line.rfind(':') + 1));
    for (const char* verb : {"gc", "ein", "ei"})
      EXPECT_THAT(wbemcli(verb, name), testing::Not(HasSubstr("Exception"))) << verb << name;
  }
  EXPECT_THAT(wbemcli("ei", "Linux_ClusterJob"), HasSubstr("<a>&\uFFFD"));
  EXPECT_THAT(wbemcli("rin", host("testhost")), HasSubstr("Linux_ExecutionHost.Antecedent"));
  EXPECT_THAT(wbemcli("ri -arc Linux_ExecutionHost", host("testhost")), HasSubstr(job));
  EXPECT_THAT(wbemcli("ain -ar Member", host("testhost")), "");

  become("");
  EXPECT_THAT(wbemcli("di", "Linux_ClusterJob.Name=\"" + job + '"'),
              HasSubstr("CIM_ERR_NOT_SUPPORTED"));
  EXPECT_EQ(attribute(job, "job_state"), "R");
  EXPECT_THAT(wbemcli("ei", "Linux_Nothing"), HasSubstr("CIM_ERR_INVALID_CLASS"));
  EXPECT_THAT(wbemcli("gi", host("none")), HasSubstr("CIM_ERR_NOT_FOUND"));
  EXPECT_THAT(attempt("wbemcli ei http://a:b@127.0.0.1:15580/root/cimv2:Linux_Cluster").output,
              HasSubstr("Invalid username/password"));
}

}  // namespace
}  // namespace sublet::test
