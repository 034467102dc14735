// Sealed clusters: a login node, members with keys, a volume, and root for the owner.
#include <gmock/gmock.h>

#include "common/model/size.hpp"
#include "common/model/text.hpp"
#include "tests/virtual_clusters/site.hpp"

namespace sublet::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Course : public Site {
 protected:
  void SetUp() override {
    Site::SetUp();
    if (IsSkipped()) return;
    REQUIRE(os::find_program("sshd"), "install openssh-server");
    // One directory stands for a file server that both hosts mount.
    as_root("mkdir -m 700 volumes");
    open_site(2, "volumes = 'volumes'");
    become("");
    make_busybox_root("lab");
    become("alice");
    as_root(
        R"(cd lab; for file in /usr/sbin/sshd $(ldd /usr/sbin/sshd | grep -o '/[^ ]*'); do cp -L --parents $file .; done
printf 'root:x:0:0::/root:/bin/sh\nsshd:x:100:65534::/run/sshd:/bin/false\n' >etc/passwd
printf 'root:x:0:\ntty:x:5:\n' >etc/group; echo 'root:!locked:1::::::' >etc/shadow; mkdir root
sublet image import . --name lab)");
    make_key("alice");
  }

  void make_key(const std::string& name) const {
    shell(fmt::format("ssh-keygen -q -t ed25519 -N '' -C '{0} at home' -f {0}", name));
  }

  void create(const std::string& options) {
    shell("sublet cluster create course --image lab --login --volume work --ssh-key alice.pub " +
          options);
    trust_login_node();
  }

  void trust_login_node() {
    login_ = fmt::format("-p {} {}", fact("course", "/ssh/port"), fact("course", "/ssh/address"));
    write("known_hosts", fmt::format("* {}\n", fact("course", "/ssh/host_key")));
  }

  std::string ssh(const std::string& account, const std::string& command,
                  const std::string& key = "") const {
    return fmt::format(
        "ssh -F none -o BatchMode=yes -o StrictHostKeyChecking=yes -o "
        "UserKnownHostsFile=known_hosts -i {} -l {} {} {}",
        key.empty() ? account : key, account, login_, shell_quote(command));
  }

  std::string login_;
};

TEST_F(Course, LetsThirtyMembersInAndKeepsTheirFilesAcrossARestartOfTheHost) {
  constexpr int members = 30;
  std::string list = "name,key\r\n";

  for (int number = 1; number <= members; ++number) {
    const std::string name = fmt::format("s{}", number);
    make_key(name);
    list += fmt::format("{},\"{}\"\r\n", name, trim(read(name + ".pub")));
  }
  write("class.csv", list);
  create("--nodes 1 --members class.csv");
  shell(ssh("root", "echo welcome >/shared/welcome", "alice"));
  std::string everyone;
  for (int number = 1; number <= members; ++number)
    everyone += ssh(fmt::format("s{}", number),
                    "id -un >/shared/$USER; echo mine >~/notes; cat /shared/welcome") +
                " &\n";
  EXPECT_EQ(shell(fmt::format("({}wait) | uniq -c", everyone)), "30 welcome");
  EXPECT_NE(fact("course", "/nodes/0/host"), fact("course", "/nodes/1/host"));
  const std::string job = shell(
      "echo 'cat /shared/s* | sort -u | wc -l' | qsub -l cluster=course -o count 2>/dev/null");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(read("count"), "30\n");

  const std::string host = fact("course", "/nodes/0/host");
  const std::string founder = fact("course", "/job");
  shell_on(host, "sublet down; sublet up");
  wait_until("the cluster is back", [&] {
    return attribute(founder, "start_count") == "2" && fact("course", "/state") == "up";
  });
  trust_login_node();
  EXPECT_EQ(shell(ssh("s30", "cat /shared/s1 ~/notes; ls /shared/s* | wc -l")), "s1\nmine\n30");

  // And beyond the cluster's end, for the same people in any order.
  shell("sublet cluster delete course");
  expect_nothing_left();
  create("");
  shell("sublet cluster member add course s7 --ssh-key s7.pub");
  wait_until("the member is in", [this] {
    return attempt(ssh("s7", "cat ~/notes; stat -c %U /shared/s7")).output == "mine\ns7\n";
  });
  EXPECT_THAT(refusal_of("sublet volume delete work"),
              HasSubstr("the cluster course has the volume"));
  shell("sublet cluster delete course");
  become("bob");
  EXPECT_THAT(refusal_of("sublet cluster create theft --image lab --volume work"),
              HasSubstr("another user's"));
  become("alice");
  shell("sublet volume delete work");
  EXPECT_EQ(as_root("ls volumes; sublet volume list --json"), "[]");
}

TEST_F(Course, MakesItsOwnerRootThereAndNowhereElse) {
  create("");
  const auto as_admin = [this](const std::string& command) {
    return attempt(ssh("root", command, "alice")).output;
  };
  EXPECT_EQ(as_admin("id -u; echo new >/bin/tool && cat /bin/tool; ping -c 1 -q course-1 "
                     ">/dev/null && echo pings"),
            "0\nnew\npings\n");
  EXPECT_THAT(shell(ssh("alice", "tty").insert(4, "-tt ")), HasSubstr("/dev/pts/"));
  EXPECT_THAT(as_admin("ls " + directory().string()), HasSubstr("No such file"));
  EXPECT_THAT(as_admin("cat /etc/passwd"), Not(HasSubstr("bob")));
  EXPECT_THAT(
      as_admin(
          "mount -t tmpfs none /tmp; mknod /tmp/disk b 8 0; ip link set eth0 down; ls /proc/1/fd/"),
      testing::MatchesRegex("mount: permission denied.*mknod: .* not permitted.*ip: .* not "
                            "permitted.*ls: .*Permission denied.*"));
  EXPECT_THAT(as_root("stat -c %u volumes/work-*/files/home/alice"), testing::StartsWith("18790"));
}

TEST_F(Course, IsABatchSystemOfItsOwnFromTheLoginNode) {
  make_key("carol");
  create("--nodes 2");
  const std::string outside = submit(wait_at("end"));
  shell("sublet cluster member add course carol --ssh-key carol.pub");
  wait_until("the member is in", [this] { return attempt(ssh("carol", "true")).status == 0; });
  const std::string job =
      shell(ssh("carol", "echo 'id -un; pbsdsh hostname | sort' | qsub -N hello -j oe -l nodes=2"));
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(shell(ssh("carol", "cat hello.o*")), "carol\ncourse-1\ncourse-2");
  EXPECT_THAT(shell(ssh("carol", "qstat; pbsnodes")),
              AllOf(HasSubstr("carol@course"), HasSubstr("course-2"), Not(HasSubstr("alice")),
                    Not(HasSubstr("n1"))));

  // Not even as its owner, who is root there, can anyone act at the site.
  for (const std::string& command :
       {"qdel " + outside, "qdel " + fact("course", "/job"), "qstat " + outside,
        std::string("qmgr -c 'print server'"),
        std::string("echo true | qsub -N more -l cluster=create,nodes=1:lab")})
    EXPECT_THAT(refusal_of(ssh("alice", command)), HasSubstr("Unauthorized")) << command;

  const std::string sleeper = shell(ssh("carol", "echo sleep 1000 | qsub"));
  start_on(server(), ssh("carol", "echo in; sleep 1001").insert(0, "setpriv --reuid alice "),
           "session");
  await_text("session", "in");
  shell("sublet cluster member remove course carol");
  EXPECT_THAT(await_state(sleeper, "C")["comment"], HasSubstr("has left the cluster"));
  wait_until("her session ends", [this] { return !runs("sleep 1001"); });
  EXPECT_THAT(refusal_of(ssh("carol", "true")), HasSubstr("Permission denied"));
}

TEST_F(Course, SealsAClusterThatRunsAUsersOwnImage) {
  as_root("qmgr -c 'set server user_images = all'");
  shell("sublet image import tiny --name mine; sublet cluster create c --image mine --group lab");
  EXPECT_EQ(fact("c", "/sealed"), "true");
  const std::string job =
      shell("echo 'id; cat /proc/self/uid_map' | qsub -j oe -o out -l cluster=c 2>/dev/null");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_THAT(read("out"), AllOf(HasSubstr("uid=20000(alice)"), HasSubstr(" 1879048192 ")));
}

TEST_F(Course, GivesNoMemberASystemAccountOrGroupOfTheImages) {
  create("");
  shell(ssh("root", "echo backup:x:34:34::/:/bin/sh >>/etc/passwd; echo sudo:x:27: >>/etc/group",
            "alice"));
  shell("sublet cluster member add course backup --ssh-key alice.pub");
  shell("sublet cluster member add course sudo --ssh-key alice.pub");
  wait_until("the member is in",
             [this] { return attempt(ssh("sudo", "true", "alice")).status == 0; });
  EXPECT_EQ(shell(ssh("sudo", "id -g; id -u backup; grep sudo /etc/group", "alice")),
            "20002\n34\nsudo:x:27:");
  EXPECT_THAT(refusal_of(ssh("backup", "true", "alice")), HasSubstr("Permission denied"));
}

TEST_F(Course, KeepsItsGatewaysLogsShort) {
  create("");
  const std::string log = as_root("find \"$PWD\" -name 'ssh-*.log'");
  std::filesystem::resize_file(log, 2 * mebibyte);
  wait_until("the log is emptied", [&] { return std::filesystem::file_size(log) == 0; });
}

}  // namespace
}  // namespace sublet::test
