// The pieces that handle proofs and tickets, each by itself.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/remote/kerberos_proof.hpp"
#include "cli/remote/munge_proof.hpp"
#include "hostd/tickets/host_tickets.hpp"
#include "server-integration/logins/proofs.hpp"
#include "server-integration/logins/ticket_keeper.hpp"
#include "tests/support/kdc.hpp"
#include "tests/support/munge.hpp"
#include "tests/support/sandbox.hpp"

namespace sublet::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using testing::ThrowsMessage;
namespace fs = std::filesystem;

class PartTest : public SandboxTest {
 protected:
  void SetUp() override {
    SandboxTest::SetUp();
    REQUIRE_ROOT();
  }

  void run_until(const std::string& what, const std::function<bool()>& condition) {
    wait_until(what, [&] {
      wire::Timer turn(loop_);
      turn.start(5ms, [this] { loop_.stop(); });
      loop_.run();
      return condition();
    });
  }

  static std::vector<std::string> names_in(const os::Path& directory) {
    std::vector<std::string> names;
    for (const auto& entry : fs::directory_iterator(directory))
      names.push_back(entry.path().filename());
    std::ranges::sort(names);
    return names;
  }

  wire::EventLoop loop_;
};

class HostCopies : public PartTest {
 protected:
  void start(const std::string& hook = "", std::chrono::milliseconds limit = patience()) {
    os::make_directory(caches(), 01777);
    if (!hook.empty()) os::replace_file(directory() / "hook", "#!/bin/sh\n" + hook, 0755);
    tickets_.emplace(loop_, caches(), "tag", hook.empty() ? "" : directory() / "hook", limit);
  }

  void begin_install(RunId run, const std::string& cache) {
    pb::Account alice;
    alice.set_name("alice");
    alice.set_uid(alice_uid);
    alice.set_gid(alice_uid);
    alice.add_groups(61000);
    alice.set_home(directory());
    ++pending_;
    tickets_->install(run, "7.head", alice, cache, [this] { --pending_; });
  }

  void finish() {
    run_until("the installs are done", [this] { return pending_ == 0; });
  }

  void install(RunId run, const std::string& cache) {
    begin_install(run, cache);
    finish();
  }

  os::Path caches() const { return directory() / "caches"; }
  os::Path file(RunId run) const {
    return caches() / ("krb5cc_61001_sublet-tag-" + to_string(run));
  }

  std::optional<hostd::HostTickets> tickets_;
  int pending_ = 0;
};

TEST_F(HostCopies, AreTheUsersAloneAndAreOverwrittenAtTheEnd) {
  start();
  install({7, 1}, "first");
  install({7, 1}, "second");
  EXPECT_EQ(os::read_file(file({7, 1})), "second");
  struct stat status{};
  ASSERT_EQ(::stat(file({7, 1}).c_str(), &status), 0);
  EXPECT_EQ(status.st_uid, alice_uid);
  EXPECT_EQ(status.st_mode & 07777, 0600);

  const os::Fd kept_open = os::open_file(file({7, 1}), O_RDONLY);
  tickets_->destroy({7, 1});
  tickets_.reset();
  EXPECT_THAT(names_in(caches()), IsEmpty());
  EXPECT_EQ(os::read_all(kept_open.get()), std::string(6, '\0'));
}

TEST_F(HostCopies, ReplaceWhatIsInTheirPlaceAndFollowNoLink) {
  start();
  const os::Path other = directory() / "other";
  os::replace_file(other, "precious");
  ASSERT_EQ(::chown(other.c_str(), alice_uid, alice_uid), 0);
  fs::create_symlink(other, file({1, 1}));
  fs::create_hard_link(other, file({2, 1}));
  fs::create_directories(file({3, 1}) / "inside");
  for (const JobNumber job : {1, 2, 3}) {
    install({job, 1}, "ticket");
    EXPECT_EQ(os::read_file(file({job, 1})), "ticket");
    fs::remove(file({job, 1}));
  }
  fs::create_symlink(other, file({1, 1}));
  fs::create_hard_link(other, file({2, 1}));
  ASSERT_EQ(::mkfifo(file({3, 1}).c_str(), 0600), 0);
  tickets_->destroy_all_but({});
  tickets_.reset();
  EXPECT_EQ(os::read_file(other), "precious");
  for (const JobNumber job : {1, 2, 3}) EXPECT_FALSE(fs::exists(file({job, 1})));
}

TEST_F(HostCopies, OfAnEarlierDaemonAreFoundAndThoseOfOthersSpared) {
  start();
  for (const JobNumber job : {1, 2, 3}) install({job, 1}, "ticket");
  for (const char* name :
       {"krb5cc_61001", "krb5cc_61001_sublet-tag-2-1.1", "ticket_61001_sublet-tag-1.1.ab"})
    os::replace_file(caches() / name, "other");
  start();
  tickets_->destroy_all_but({{2, 1}, {3, 1}});
  tickets_->destroy({3, 1});
  tickets_.reset();
  EXPECT_THAT(names_in(caches()), ElementsAre("krb5cc_61001", "krb5cc_61001_sublet-tag-2-1.1",
                                              "krb5cc_61001_sublet-tag-2.1"));
}

TEST_F(HostCopies, AreDestroyedThoughAnInstallOrAHookIsUnderWay) {
  start("touch $HOME/started; while :; do echo again > ${KRB5CCNAME#FILE:}; sleep 0.01; done");
  begin_install({1, 1}, "ticket");
  tickets_->destroy({1, 1});
  finish();
  EXPECT_FALSE(fs::exists(directory() / "started"));

  begin_install({2, 1}, "ticket");
  run_until("the hook runs", [&] { return fs::exists(directory() / "started"); });
  tickets_->destroy({2, 1});
  finish();
  tickets_.reset();
  EXPECT_THAT(names_in(caches()), IsEmpty());
}

TEST_F(HostCopies, TheHookRunsAsTheUserAfterEachInstall) {
  start("echo $(id -un) $(id -Gn) $PBS_JOBID $(cat ${KRB5CCNAME#FILE:}) >> $HOME/calls");
  install({7, 1}, "first");
  install({7, 1}, "second");
  EXPECT_EQ(os::read_file(directory() / "calls"),
            "alice alice lab 7.head first\nalice alice lab 7.head second\n");
}

TEST_F(HostCopies, AHookThatHangsIsKilledAndItsOutputCut) {
  start("yes noise | head -c 1000000; sleep 1000 & sleep 1000", 1s * slowdown());
  testing::internal::CaptureStderr();
  install({7, 1}, "ticket");
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_THAT(log, AllOf(HasSubstr("of job 7.head was killed after"), HasSubstr("noise")));
  EXPECT_LT(log.size(), 2000);
  wait_until("its children are gone",
             [] { return os::run({{"/usr/bin/pgrep", "-x", "sleep"}}).status == 1; });
}

TEST_F(HostCopies, AMissingHookIsLoggedAndStopsNoJob) {
  start("true");
  fs::remove(directory() / "hook");
  testing::internal::CaptureStderr();
  install({7, 1}, "ticket");
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("No such file or directory"));
  EXPECT_EQ(os::read_file(file({7, 1})), "ticket");
}

class WithKdc : public PartTest {
 protected:
  void SetUp() override {
    PartTest::SetUp();
    if (IsSkipped()) return;
    REQUIRE(Kdc::is_installed(), "install krb5-kdc, krb5-admin-server and krb5-user");
    ::unsetenv("KRB5CCNAME");
    kdc_.emplace(directory() / "kdc");
  }

  void TearDown() override {
    keeper_.reset();
    kdc_.reset();
    PartTest::TearDown();
  }

  kerberos::Ticket kinit(const std::string& options) const {
    const os::Finished finished = os::run({{"/bin/sh", "-c", Kdc::kinit("alice", options)}});
    if (finished.status != 0) fail("kinit: {}", finished.output);
    return kerberos::find_ticket(kerberos::Library(), directory() / "kdc/caches/krb5cc_0").value();
  }

  server::KerberosLogin check(const std::string& token, const std::string& binding) const {
    return server::check_kerberos(kdc_->server_keytab(), service_, token, binding);
  }

  void start_keeper() {
    keeper_.emplace(loop_, kept(),
                    server::TicketKeeper::Events{[this](const auto&) { return is_needed_; },
                                                 [this](const auto&) { ++changes_; }});
  }

  void keep(const kerberos::Ticket& ticket) {
    std::optional<std::string> error;
    keeper_->keep(ticket, [&](const std::string& why) { error = why; });
    run_until("the ticket is kept", [&] { return error.has_value(); });
    if (!error->empty()) fail("{}", *error);
  }

  os::Path kept() const { return directory() / "tickets"; }

  const std::string service_{Kdc::service};
  const std::string alice_ = "alice@HOME.TEST";
  std::optional<Kdc> kdc_;
  std::optional<server::TicketKeeper> keeper_;
  bool is_needed_ = true;
  int changes_ = 0;
};

using Proofs = WithKdc;
using Keeper = WithKdc;

TEST_F(Proofs, ByKerberosCountOnlyOnTheirOwnLink) {
  kinit("-f");
  remote::KerberosProof proof;
  const std::string token = proof.begin(service_, "this link", false);
  EXPECT_THAT([&] { check(token, "another link"); },
              ThrowsMessage<Error>(HasSubstr("channel bindings")));
  EXPECT_THAT([&] { check("rubbish", "this link"); },
              ThrowsMessage<Error>(HasSubstr("did not accept")));
  const server::KerberosLogin login = check(token, "this link");
  EXPECT_EQ(login.principal, alice_);
  EXPECT_EQ(login.local_name, "alice");
  EXPECT_FALSE(login.ticket);
  EXPECT_THROW(proof.finish(""), Error);
  EXPECT_NO_THROW(proof.finish(login.answer));

  namespace gss = kerberos::gss;
  gss::Name service;
  gss::import_principal(service_, service);
  gss::Context context;
  gss::Buffer unbound;
  OM_uint32 minor = 0;
  gss::check(gss_init_sec_context(&minor, nullptr, context.out(), service.get(), gss_mech_krb5,
                                  GSS_C_MUTUAL_FLAG, 0, nullptr, nullptr, nullptr, unbound.out(),
                                  nullptr, nullptr),
             minor, "no token");
  EXPECT_THAT([&] { check(gss::text_of(unbound), "this link"); },
              ThrowsMessage<Error>(HasSubstr("not bound to this connection")));
}

TEST_F(Proofs, ByMungeCountOnlyOnTheirOwnLink) {
  const Munge munge(directory() / "munge", 'a');
  const auto check_on = [&](const std::string& link) {
    return server::check_munge(munge.socket(), remote::munge_proof(munge.socket(), "this link"),
                               link);
  };
  EXPECT_EQ(check_on("this link"), 0);
  EXPECT_THAT([&] { check_on("another link"); }, ThrowsMessage<Error>(HasSubstr("not bound")));
}

TEST_F(Proofs, ForwardAWholeLifetimeFromAnOldTicket) {
  const kerberos::Ticket old = kinit("-f -l 6s -r 1h");
  wait_until("the ticket has aged", [&] { return kerberos::Clock::now() > old.start + 2s; });
  const auto login = check(remote::KerberosProof().begin(service_, "link", true), "link");
  ASSERT_TRUE(login.ticket);
  EXPECT_GT(login.ticket->end, old.end);
  EXPECT_EQ(login.ticket->last_end, old.last_end);
}

TEST_F(Proofs, TheServiceIsChosenFromTheKeytab) {
  const os::Path keytab = directory() / "keytab";
  EXPECT_THAT([&] { server::service_in(keytab); },
              ThrowsMessage<Error>(HasSubstr("cannot read the keytab")));
  for (const std::string principal :
       {"HTTP/a@HOME.TEST", "host/a@HOME.TEST", "sublet/a@HOME.TEST"}) {
    kdc_->add_service(principal, keytab);
    EXPECT_EQ(server::service_in(keytab), principal);
  }
}

TEST_F(Keeper, PrefersTheTicketThatLastsLongestAndSaysWhereItFallsShort) {
  start_keeper();
  EXPECT_THAT(keeper_->warnings_for(alice_, 0s), ElementsAre(HasSubstr("kinit -f")));
  keep(kinit("-f -l 1d"));
  EXPECT_THAT(keeper_->warnings_for(alice_, 0s), ElementsAre(HasSubstr("not renewable")));
  const kerberos::Ticket longest = kinit("-f -l 1h -r 3d");
  keep(longest);
  keep(kinit("-f -l 2h -r 2d"));
  EXPECT_EQ(keeper_->valid_cache(alice_), longest.cache);
  EXPECT_EQ(changes_, 2);
  EXPECT_THAT(keeper_->warnings_for(alice_, 48h), IsEmpty());
  EXPECT_THAT(keeper_->warnings_for(alice_, 240h),
              ElementsAre(AllOf(HasSubstr("walltime of 240:00:00"), HasSubstr("-r 11d"))));
}

TEST_F(Keeper, OutlastsARestartAndDestroysWhatIsNotNeeded) {
  start_keeper();
  const kerberos::Ticket ticket = kinit("-f -r 3d");
  keep(ticket);
  ASSERT_THAT(names_in(kept()), SizeIs(1));
  const os::Fd kept_open = os::open_file(kept() / names_in(kept())[0], O_RDONLY);
  EXPECT_EQ(fs::status(kept()).permissions(), fs::perms::owner_all);

  os::replace_file(kept() / "cut", ticket.cache.substr(0, 60));
  os::replace_file(kept() / "empty", "");
  start_keeper();
  keeper_->review(alice_);
  EXPECT_EQ(keeper_->valid_cache(alice_), ticket.cache);
  EXPECT_THAT(names_in(kept()), SizeIs(1));

  is_needed_ = false;
  start_keeper();
  run_until("the file is gone", [&] { return fs::is_empty(kept()); });
  EXPECT_FALSE(keeper_->valid_cache(alice_));
  EXPECT_EQ(os::read_all(kept_open.get()), std::string(ticket.cache.size(), '\0'));
}

TEST_F(Keeper, SparesATicketWhoseLoginIsUnderWay) {
  is_needed_ = false;
  start_keeper();
  bool is_kept = false;
  keeper_->keep(kinit("-f"), [&](const std::string&) { is_kept = true; });
  keeper_->review(alice_);
  run_until("the ticket is kept", [&] { return is_kept; });
  EXPECT_TRUE(keeper_->valid_cache(alice_));
  keeper_->review(alice_);
  EXPECT_FALSE(keeper_->valid_cache(alice_));
}

TEST_F(Keeper, AcknowledgesNothingThatItCouldNotWrite) {
  start_keeper();
  const kerberos::Ticket ticket = kinit("-f");
  fs::remove(kept());
  EXPECT_THROW(keep(ticket), Error);
  EXPECT_THROW(keep(ticket), Error);
  os::make_directory(kept(), 0700);
  keep(ticket);
  EXPECT_THAT(names_in(kept()), SizeIs(1));
}

TEST_F(Keeper, RenewsWhenTheKdcIsBack) {
  start_keeper();
  const kerberos::Ticket first = kinit(fmt::format("-f -l {}s -r 1h", 8 * slowdown()));
  kdc_->stop();
  keep(first);
  run_until("a renewal has failed", [&] { return !keeper_->warnings_for(alice_, 0s).empty(); });
  EXPECT_THAT(keeper_->warnings_for(alice_, 0s), ElementsAre(HasSubstr("Cannot contact any KDC")));
  kdc_->start();
  run_until("the ticket has changed", [&] { return changes_ == 2; });
  EXPECT_THAT(keeper_->warnings_for(alice_, 0s), IsEmpty());
  start_keeper();
  EXPECT_GT(kerberos::parse_ticket(kerberos::Library(), keeper_->valid_cache(alice_).value()).end,
            first.end);
}

}  // namespace
}  // namespace sublet::test
