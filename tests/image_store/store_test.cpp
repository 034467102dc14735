// A real server's images: its commands, and uploads that the test sends piece by piece.
#include <unistd.h>

#include "common/os/bulk_work.hpp"
#include "common/os/socket.hpp"
#include "common/wire/channel.hpp"
#include "common/wire/client.hpp"
#include "common/wire/convert.hpp"
#include "common/wire/versions.hpp"
#include "tests/image_store/sample.hpp"
#include "tests/support/cluster.hpp"
#include "tests/unit/helpers.hpp"

namespace sublet::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using Command = pb::ImageCommand;

class ImageStore : public ClusterTest {
 protected:
  void SetUp() override {
    ClusterTest::SetUp();
    REQUIRE_ROOT();
  }

  void start() { up("--driver native"); }
  void qmgr(const std::string& setting) const { shell("qmgr -c 'set server " + setting + "'"); }
  os::Path shelf() const { return cluster_dir() / "server/images"; }

  Sample sample(const std::string& name, Bytes size = 100 * kibibyte) const {
    return pack(directory() / "tree", name, size);
  }

  pb::Reply ask(Command::Verb verb, const Sample& image, uid_t uid = 0, Bytes offset = 0) const {
    pb::Request request;
    Command& command = *request.mutable_image_command();
    command.set_verb(verb);
    *command.mutable_image()->mutable_version() = image.version;
    if (verb == Command::UPLOAD) {
      command.mutable_piece()->set_digest(image.version.digest());
      command.mutable_piece()->set_offset(offset);
      command.mutable_piece()->set_bytes(image.bytes.substr(offset, mebibyte));
    }
    struct Become {
      explicit Become(uid_t user) { EXPECT_EQ(::seteuid(user), 0); }
      ~Become() { EXPECT_EQ(::seteuid(0), 0); }
    } const become(uid);
    return wire::Client(os::ClusterDir(cluster_dir())).call(request);
  }

  Bytes offer(const Sample& image, uid_t uid = 0) const {
    return ask(Command::OFFER, image, uid).images().received();
  }

  // Returns what the server says, also if it refuses.
  std::string send(const Sample& image, uid_t uid = 0) const try {
    for (Bytes at = offer(image, uid); at < image.bytes.size();)
      at = ask(Command::UPLOAD, image, uid, at).images().received();
    return ask(Command::REGISTER, image, uid).text();
  } catch (const Error& error) {
    return error.what();
  }

  std::string as(const std::string& user, const std::string& command) {
    become(user);
    const std::string output = attempt(command).output;
    become("");
    return output;
  }

  void await_shelf(const std::set<std::string>& digests) const {
    wait_until("the shelf is tidy", [&] {
      const auto names = names_in(shelf());
      return std::set(names.begin(), names.end()) == digests;
    });
  }
};

TEST_F(ImageStore, RegistersListsSetsAndRemoves) {
  start();
  const Sample first = sample("Debian12");
  EXPECT_THAT(send(first), HasSubstr("qsub -l nodes=1:debian12"));
  send(sample("sl6"));
  shell("sublet image set debian12 --at-least 30% --property Linux,stable --group lab");
  EXPECT_THAT(attempt("sublet image set sl6 --at-least 80%").output, HasSubstr("more than 100%"));
  EXPECT_THAT(attempt("sublet image set sl6").output, HasSubstr("say what to set"));
  EXPECT_THAT(attempt("sublet image show debain12").output, HasSubstr("did you mean 'debian12'"));
  EXPECT_THAT(as("alice", "sublet image set debian12 --group none"), HasSubstr("only a manager"));
  EXPECT_THAT(as("bob", "sublet image list"), AllOf(HasSubstr("sl6"), Not(HasSubstr("debian12"))));
  EXPECT_THAT(as("bob", "sublet image show debian12"), HasSubstr("there is no image"));
  shell("sublet image remove sl6");

  const Sample second = sample("debian12");
  send(second);
  await_shelf({second.version.digest()});
  write("cluster/server/images/upload-1", "left by a crash");
  write("cluster/server/images/" + first.version.digest(), first.bytes);
  kill_daemon("server");
  start();
  await_shelf({second.version.digest()});
  EXPECT_THAT(as("alice", "sublet image list"),
              ContainsRegex("debian12 +" + second.version.digest().substr(0, 12) +
                            " +site .* ready +>=30% .* linux,stable"));
  EXPECT_THAT(shell("sublet image show debian12"), ContainsRegex("For +the group lab"));
  EXPECT_THAT(shell("sublet image set debian12 --at-least none --group none --json"),
              AllOf(HasSubstr(R"("at_least": null)"), HasSubstr(R"("groups": [])"),
                    HasSubstr(R"("stable")")));
  EXPECT_THAT(as("bob", "sublet image list --json"), HasSubstr(R"("name": "debian12")"));
}

TEST_F(ImageStore, KeepsUsersImagesApartAndWithinTheRules) {
  start();
  const Sample own = sample("debian13");
  EXPECT_THAT(send(own, alice_uid), HasSubstr("sublet image approve alice/debian13"));
  EXPECT_THAT(as("alice", "sublet image approve debian13"), HasSubstr("only a manager"));
  EXPECT_THAT(shell("sublet image approve alice/debian13"), HasSubstr("ready"));
  const Sample next = sample("debian13");
  EXPECT_THAT(send(next, alice_uid), HasSubstr("stays in use"));
  EXPECT_THAT(as("alice", "sublet image list"),
              ContainsRegex("ready.*\n.*unapproved.*\n\nYour images take"));
  shell("sublet image approve alice/debian13 --version " + next.version.digest().substr(0, 12));
  await_shelf({next.version.digest()});

  EXPECT_THAT(as("bob", "sublet image list"), Not(HasSubstr("alice")));
  EXPECT_EQ(offer(next, alice_uid), next.version.size());
  EXPECT_THAT([&] { ask(Command::REGISTER, next, bob_uid); }, refuses(Fault::bad_state));
  EXPECT_EQ(offer(next, bob_uid), 0);
  EXPECT_THAT(send(sample("alice/debian13"), bob_uid), HasSubstr("only alice may register"));
  as("alice", "sublet image set debian13 --user bob");
  EXPECT_THAT(as("bob", "sublet image remove alice/debian13"), HasSubstr("only its owner"));

  // Bob's offer still counts.
  qmgr("user_image_quota = 150kb");
  const Sample other = sample("other");
  EXPECT_THAT(send(other, bob_uid), HasSubstr("of your quota of 150kb"));
  EXPECT_THAT(as("bob", "sublet image remove debian13"), HasSubstr("unfinished upload"));
  qmgr("user_images = all");
  EXPECT_THAT(send(other, bob_uid), HasSubstr("qsub -l image=bob/other"));
  qmgr("user_images = none");
  EXPECT_THAT(send(other, bob_uid), HasSubstr("takes no images from users"));
}

TEST_F(ImageStore, ResumesAnUpload) {
  start();
  const Sample image = sample("large", 3 * mebibyte);
  offer(image);
  for (int repeat = 0; repeat < 2; ++repeat) ask(Command::UPLOAD, image);
  EXPECT_EQ(offer(image), mebibyte);
  EXPECT_THAT([&] { ask(Command::UPLOAD, image, 0, 2 * mebibyte); }, refuses(Fault::bad_request));
  EXPECT_THAT([&] { ask(Command::REGISTER, image); }, refuses(Fault::bad_state, "only 1048576"));
  EXPECT_THAT(send(image), HasSubstr("Registered large"));
  EXPECT_THAT(ask(Command::REGISTER, image).text(), HasSubstr("Registered large"));
  EXPECT_TRUE(os::read_file(shelf() / image.version.digest()) == image.bytes);
}

TEST_F(ImageStore, RefusesBadFilesAndStaysIntact) {
  start();
  const Sample good = sample("image");
  send(good);
  Sample bad = sample("image", 2 * mebibyte);
  const Sample sound = bad;
  bad.bytes[1000] ^= 1;
  EXPECT_THAT(send(bad), HasSubstr("does not match its checksum"));
  bad = sound;
  bad.bytes.resize(mebibyte);
  bad.redeclare();
  EXPECT_THAT(send(bad), HasSubstr("truncated"));
  bad.bytes = "not an image";
  bad.redeclare();
  EXPECT_THAT(send(bad), HasSubstr("not an image"));

  qmgr("max_image_size = 1mb");
  EXPECT_THAT(send(sound), HasSubstr("max_image_size is 1mb"));
  shell("head -c 5000000 /dev/zero >tree/zeros");
  bad = sample("image");
  bad.version.set_unpacked_size(1);
  EXPECT_THAT(send(bad), HasSubstr("passes the limit of 1mb"));
  await_shelf({good.version.digest()});
  EXPECT_THAT(shell("sublet image show image"), HasSubstr(good.version.digest()));
}

TEST_F(ImageStore, SaysWhenItsDiskIsFullOrFills) {
  const SmallDisk disk(shelf(), os::disk_reserve + mebibyte);
  start();
  const Sample image = sample("image", 2 * mebibyte);
  EXPECT_THAT(send(image), HasSubstr("the server's disk is too full"));
  disk.resize(2 * os::disk_reserve);
  offer(image);
  ask(Command::UPLOAD, image);
  disk.resize(mebibyte);
  EXPECT_THAT([&] { ask(Command::UPLOAD, image, 0, mebibyte); }, refuses(Fault::other, "too full"));
  await_shelf({});
  disk.resize(2 * os::disk_reserve);
  EXPECT_THAT(send(image), HasSubstr("Registered"));
}

TEST_F(ImageStore, GivesAHostNoImageThatItHasNoUseFor) {
  start();
  const Sample image = sample("secret");
  send(image, alice_uid);
  kill_daemon("hostd");
  pb::Request hello;
  hello.set_version(wire::base_protocol);
  hello.mutable_host_hello()->mutable_description()->set_name(std::string(sandbox_host));
  hello.mutable_host_hello()->mutable_description()->set_sharing("whole");
  hello.mutable_host_hello()->add_image_wants()->set_digest(image.version.digest());

  wire::EventLoop loop;
  pb::ToHost order;
  wire::Channel link(loop, os::try_connect(cluster_dir() / "server.sock"), wire::Framing::stream,
                     {[&](const std::string& bytes) {
                        if (order.ParseFromString(bytes) && order.has_image_piece()) loop.stop();
                      },
                      [&] { loop.stop(); }});
  link.send(hello);
  loop.run();
  EXPECT_EQ(order.image_piece().bytes(), "");
  EXPECT_THAT(order.image_piece().error(), HasSubstr("no job and no slot that needs it"));
}

TEST_F(ImageStore, ServesAJobReportsDamageAndKeepsARunningVersion) {
  up_with("[[slot]]\nname = \"pool\"\npool = \"images\"\n");
  const os::Path root = make_busybox_root("tiny");
  const Sample first = pack(root, "tiny", kibibyte);
  send(first);
  std::string spoilt = first.bytes;
  spoilt[1000] ^= 1;
  write("cluster/server/images/" + first.version.digest(), spoilt);
  const std::string job = submit("cat /etc/os-release\n" + wait_at("gate"), "-l nodes=1:tiny");
  wait_until("the job is told", [&] {
    return attribute(job, "comment").find("damaged in the server's store") != std::string::npos;
  });
  EXPECT_THAT(shell("sublet image list"), ContainsRegex("damaged .* 1 job, 1 CPU"));

  send(first);
  wait_until("the job runs", [&] { return output(job) == "ID=tiny\n"; });
  const Sample second = pack(root, "tiny", kibibyte);
  send(second);
  EXPECT_THAT(shell("sublet image show tiny"),
              ContainsRegex("Still in use +" + first.version.digest().substr(0, 12)));
  EXPECT_THAT(attempt("sublet image remove tiny").output, HasSubstr("in use (1 running job)"));
  shell("sublet image remove tiny --force");
  await_shelf({first.version.digest()});
  open_gate("gate");
  EXPECT_EQ(exit_status(job), "0");
  await_shelf({});
}

}  // namespace
}  // namespace sublet::test
