// The page, in a real browser.
#include "tests/web/browser.hpp"
#include "tests/web/web_site.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class Page : public WebSite {
 protected:
  void SetUp() override {
    WebSite::SetUp();
    if (IsSkipped()) return;
    REQUIRE(Browser::is_installed(), "install chromium and chromium-driver");
    browser_.emplace(
        [this](const std::string& command) { return shell_on(sandbox_host, command); });
  }

  void TearDown() override {
    if (browser_) {
      EXPECT_THAT(browser_->complaints(), IsEmpty());
      browser_->close();
    }
    WebSite::TearDown();
  }

  Browser& browser() { return *browser_; }

  void sign_in() {
    browser().open(shell("sublet token --link"));
    browser().await_text(".user", user().empty() ? "root" : user());
    browser().await_text("#live", "Live");
  }

  void visit(const std::string& view, const std::string& text) {
    browser().run(fmt::format("location.hash = '#/{}'", view));
    browser().await_text("main", text);
  }

  void tab_to(const std::string& label) {
    const std::string focused =
        "const it = document.activeElement; return it.ariaLabel ?? it.innerText";
    for (int presses = 0; browser().run(focused) != label; ++presses) {
      if (presses == 60) fail("the Tab key does not lead to {}", label);
      browser().press(Browser::tab);
    }
  }

 private:
  std::optional<Browser> browser_;
};

TEST_F(Page, ShowsAReclaimWithoutAReload) {
  open();
  start_guest();
  sign_in();
  browser().await_text(".host", "Guests");
  browser().await_text("main", "No owner has displaced a guest yet");
  browser().run("window.mark = 'the same page'");

  submit(wait_at("done"), "-q owner");
  browser().await_text(".host", "preempted");
  browser().await_text(".host .badge", "Owner");
  browser().await_text("table", "Job 2 of alice");
  browser().await_text("table", "1 stopped");
  browser().await_text("table",
                       fmt::format("{} ms", get("reclaims")["items"][0]["took_ms"].dump()));
  open_gate("done");
  browser().await_text(".host .badge", "Guests");
  EXPECT_EQ(browser().run("return window.mark"), "the same page");
  EXPECT_EQ(browser().run("return location.hash"), "#/");

  visit("owners", "yours");
  EXPECT_THAT(browser().text("main"), HasSubstr("in 1 reclaim"));
  visit("reclaims", "1 of 1");
  EXPECT_EQ(browser().run("return document.querySelectorAll('.timeline circle').length"), 1);
}

TEST_F(Page, KeepsUsersTextAsText) {
  const std::string tag = "<img/src=x/onerror=window.hit=1><b>&amp;";
  open();
  shell("sublet host drain testhost --reason " + shell_quote(tag));
  become("alice");
  submit("true", fmt::format("-N {0} -v {1}", shell_quote(tag), shell_quote("A=" + tag)));
  sign_in();
  for (const auto& [view, text] :
       {std::pair{"hosts", "Closed"}, {"jobs/1", "Attributes"}, {"jobs", "Unfinished"}}) {
    visit(view, text);
    EXPECT_THAT(browser().text("main"), HasSubstr(tag));
    EXPECT_EQ(browser().run("return document.querySelectorAll('main img, main b').length"), 0);
  }
  browser().click("[aria-label='Delete job 1']");
  EXPECT_THAT(browser().text("dialog"), HasSubstr(tag));
  browser().click("dialog button");
  visit("jobs/<b>", "<b>");
  EXPECT_EQ(browser().run("return window.hit ?? document.querySelector('b')"), nullptr);
}

TEST_F(Page, LetsAUserChangeOnlyTheirOwnJobsAndByKeyboard) {
  open();
  shell("sublet host drain testhost");
  become("bob");
  const std::string others = submit("true", "-v SECRET=swordfish");
  become("alice");
  const std::string own = submit("true");
  sign_in();
  tab_to("Jobs");
  browser().press(Browser::enter);
  browser().await_text("table", "is on a host that is drained");
  EXPECT_EQ(browser().run("return document.querySelectorAll('tbody tr:first-child button').length"),
            0);

  tab_to("Hold job 2");
  browser().press(Browser::enter);
  await_state(own, "H");
  browser().await_text("table", "Held");
  EXPECT_EQ(browser().run("return document.activeElement.ariaLabel"), "Release job 2");
  tab_to("Delete job 2");
  browser().press(Browser::enter);
  tab_to("Delete");
  browser().press(Browser::enter);
  await_state(own, "C");

  visit("jobs/1", "Why it waits");
  EXPECT_THAT(browser().text("main"), Not(HasSubstr("swordfish")));
  EXPECT_EQ(browser().run("return import('./api.js').then((api) => api.send('DELETE', 'jobs/1'))"
                          ".catch((refusal) => refusal.status)"),
            403);
  EXPECT_EQ(attribute(others, "job_state"), "Q");
}

TEST_F(Page, LetsAnOperatorDrainAndAnOwnerReclaim) {
  open();
  const std::string guest = start_guest();
  sign_in();
  browser().click("[aria-label='Reclaim testhost']");
  browser().click("dialog .primary");
  await_state(guest, "S");
  browser().await_text("table", "alice, by hand");
  EXPECT_THAT(browser().text(".host"), Not(HasSubstr("Drain")));
  browser().click("[aria-label='Lend again testhost']");
  await_state(guest, "R");

  become("");
  sign_in();
  browser().click("[aria-label='Drain testhost']");
  for (const char* key : {"f", "a", "n", Browser::enter}) browser().press(key);
  browser().await_text(".host", "Drained by root: fan");
  EXPECT_THAT(shell("sublet host list"), HasSubstr("draining"));
}

TEST_F(Page, SaysWhatIsEmptyOrWrongAndRecovers) {
  open();
  browser().open(address);
  browser().await_text("main", "sublet token");
  for (const char* key : {"x", Browser::enter}) browser().press(key);
  browser().await_text("main", "unknown, revoked or expired");
  sign_in();
  visit("images", "There are no images");
  visit("gpus", "No host reports a GPU");
  visit("clusters", "There are none");
  visit("hosts?search=none", "No host matches");
  visit("hosts/none", "No host with slots is named none");
  visit("nowhere", "There is no such page");
  visit("jobs", "No job runs or waits");

  kill_daemon("server");
  browser().await_text("#banner", "cannot be reached");
  shell("sublet up");
  submit("true", "-h -N afterwards");
  browser().await_text("table", "afterwards");
  EXPECT_EQ(browser().text("#banner"), "");

  shell(
      "for id in $(sublet token --list --json | jq -r '.[].id'); do sublet token --revoke $id; "
      "done");
  browser().await_text("main", "unknown, revoked or expired");
}

TEST_F(Page, ShowsImagesAndGpusAndFitsAPhone) {
  shell("mknod card c 1 7");
  write("site.toml", fmt::format(R"([host]
    cpus = 4
    [[gpus.card]]
    nodes = ["{}/card"]
    model = "mi300x"
    [[slot]]
    name = "group"
    priority = "high"
    [[slot]]
    name = "lent"
    priority = "low"
    bootable = true)",
                                 directory().string()));
  open("--config site.toml");
  add_image("tiny");
  shell("sublet image set tiny --at-least 100%");
  await_slot("lent", "free");
  submit("true", "-h -N " + std::string(200, 'n'));
  browser().pretend_to_be_a_phone();
  sign_in();
  for (const auto& [view, text] : {std::pair{"images", "100% · 1 host"},
                                   {"gpus", "mi300x"},
                                   {"jobs", "nnnn"},
                                   {"jobs/1", "Attributes"},
                                   {"hosts", "Closed"},
                                   {"hosts/testhost", "Hardware"},
                                   {"owners", "Lent now"},
                                   {"", "CPUs in use"}}) {
    visit(view, text);
    EXPECT_EQ(browser().run("return document.documentElement.scrollWidth"), 360) << view;
  }
}

}  // namespace
}  // namespace sublet::test
