// Clients that flood or stall.
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <future>

#include "common/os/socket.hpp"
#include "common/wire/client.hpp"
#include "common/wire/versions.hpp"
#include "tests/support/cluster.hpp"
#include "tests/unit/helpers.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;

class Floods : public ClusterTest {
 protected:
  void SetUp() override {
    ClusterTest::SetUp();
    REQUIRE_ROOT();
  }

  // The system call changes only this thread's user.
  std::vector<os::Fd> connect_as_bob(std::size_t count) const {
    return std::async(std::launch::async,
                      [&] {
                        if (::syscall(SYS_setresuid, -1, bob_uid, -1) != 0)
                          os::fail_errno("cannot become bob");
                        std::vector<os::Fd> sockets(count);
                        for (os::Fd& socket : sockets)
                          socket = os::try_connect(cluster_dir() / "server.sock");
                        return sockets;
                      })
        .get();
  }

  static bool send(const os::Fd& socket, std::string_view bytes) {
    for (ssize_t count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
      count = os::send_with_descriptors(socket.get(), bytes, {});
      if (count < 0) return false;
    }
    return true;
  }

  static bool send(const os::Fd& socket, pb::Request request,
                   std::uint32_t version = wire::base_protocol) {
    request.set_version(version);
    return send(socket, wire::frame(request.SerializeAsString()));
  }

  static pb::Reply receive(const os::Fd& socket) {
    wire::FrameReader reader;
    for (std::array<char, 4096> buffer{};;) {
      const ssize_t count = ::read(socket.get(), buffer.data(), buffer.size());
      if (count <= 0) fail("the server has hung up without a word");
      reader.feed({buffer.data(), static_cast<std::size_t>(count)});
      pb::Reply reply;
      if (const auto bytes = reader.next(); bytes && reply.ParseFromString(*bytes)) return reply;
    }
  }

  static pb::Request submission() {
    pb::Request request;
    request.mutable_submit()->mutable_options()->set_name("flood");
    request.mutable_submit()->mutable_options()->set_hold(true);
    request.mutable_submit()->mutable_options()->set_submit_directory("/");
    return request;
  }

  void expect_an_owner_is_served() const {
    EXPECT_EQ(exit_status(submit("true", "-q owner")), "0");
  }
};

TEST_F(Floods, OfRequestsAreRefusedForTheirSenderAlone) {
  up();
  shell("qmgr -c 'set server max_request_rate = 1'");
  become("bob");
  EXPECT_THAT(shell("while qstat 2>said; do :; done; cat said"),
              HasSubstr("more than 1 requests a second"));
  become("alice");
  shell("qstat");
  become("");
  expect_an_owner_is_served();
}

// All are there when the server wakes, and the last in line is served among the first.
TEST_F(Floods, FromManyConnectionsTakeTurnsWithOtherUsers) {
  up();
  const std::vector<os::Fd> flood = connect_as_bob(100);
  const os::Fd other = os::try_connect(cluster_dir() / "server.sock");
  pb::Request status;
  status.mutable_status();
  const auto greet = [&status](const os::Fd& socket) {
    return send(socket, status) && receive(socket).has_status();
  };
  ASSERT_TRUE(std::ranges::all_of(flood, greet) && greet(other));

  shell("kill -STOP $(cat cluster/server.pid)");
  for (const os::Fd& socket : flood) send(socket, submission());
  send(other, submission());
  shell("kill -CONT $(cat cluster/server.pid)");
  EXPECT_LT(std::stoi(receive(other).job_id()), 10);
  for (const os::Fd& socket : flood) EXPECT_TRUE(receive(socket).has_job_id());
}

TEST_F(Floods, OfConnectionsAreRefusedWithTheReason) {
  shell("ulimit -n 1024; sublet up");
  const std::vector<os::Fd> stalled = connect_as_bob(50);
  EXPECT_THAT(receive(stalled.back()).error(), HasSubstr("you have 40 connections"));
  become("bob");
  EXPECT_THAT(attempt("qstat").output, HasSubstr("you have 40 connections"));
  become("");
  expect_an_owner_is_served();
}

TEST_F(Floods, OfHalfSentRequestsFillNoMemory) {
  up();
  std::string half = wire::frame(std::string(30 * mebibyte, 'x'));
  half.pop_back();
  const std::vector<os::Fd> stalled = connect_as_bob(10);
  EXPECT_EQ(
      std::ranges::count_if(stalled, [&half](const os::Fd& socket) { return send(socket, half); }),
      8);
  EXPECT_THAT(receive(stalled.back()).error(), HasSubstr("unfinished requests"));
  expect_an_owner_is_served();
}

TEST_F(Floods, ARequestFromALaterProtocolIsRefusedAndNotMisread) {
  up();
  const os::Fd socket = os::try_connect(cluster_dir() / "server.sock");
  send(socket, submission(), wire::latest_protocol + 1);
  EXPECT_THAT(receive(socket).error(), HasSubstr("upgrade it first"));
  EXPECT_EQ(shell("qstat"), "");
}

}  // namespace
}  // namespace sublet::test
