#include "tests/web/browser.hpp"

#include <unistd.h>

#include "common/model/text.hpp"
#include "common/os/process.hpp"
#include "tests/support/sandbox.hpp"

namespace sublet::test {
namespace {

using Json = nlohmann::json;

constexpr const char* driver = "http://127.0.0.1:9515";

}  // namespace

bool Browser::is_installed() {
  return os::find_program("chromium") && os::find_program("chromedriver");
}

Browser::Browser(Shell shell) : shell_(std::move(shell)) {
  shell_("TMPDIR=$PWD chromedriver --port=9515 >chromedriver.log 2>&1 &");
  wait_until("ChromeDriver answers",
             [&] { return !shell_(fmt::format("curl -s {}/status; true", driver)).empty(); });
  Json flags{"--headless",     "--disable-gpu",
             "--no-first-run", "--disable-background-networking",
             "--disable-sync", "--disable-component-update",
             "--disable-quic", "--window-size=1280,900"};
  if (::geteuid() == 0) flags.push_back("--no-sandbox");
  Json wishes;
  wishes["goog:chromeOptions"] = {{"binary", *os::find_program("chromium")}, {"args", flags}};
  wishes["goog:loggingPrefs"]["browser"] = "SEVERE";
  session_ =
      "/" + post("", {{"capabilities", {{"alwaysMatch", wishes}}}})["sessionId"].get<std::string>();
}

void Browser::close() {
  shell_(fmt::format("curl -s -X DELETE {0}/session{1}; curl -s {0}/shutdown", driver, session_));
  wait_until("the browser has ended", [&] { return shell_("pgrep chrom; true").empty(); });
}

Json Browser::post(const std::string& path, const Json& body) {
  Json value =
      Json::parse(shell_(fmt::format("curl -sS --json {} {}/session{}{}", shell_quote(body.dump()),
                                     driver, session_, path)))["value"];
  if (value.is_object() && value.contains("error")) fail("{}: {}", path, value["message"].dump());
  return value;
}

void Browser::open(const std::string& address) { post("/url", {{"url", address}}); }

void Browser::pretend_to_be_a_phone() {
  post("/goog/cdp/execute",
       {{"cmd", "Emulation.setDeviceMetricsOverride"},
        {"params", {{"width", 360}, {"height", 740}, {"deviceScaleFactor", 2}, {"mobile", true}}}});
}

Json Browser::run(const std::string& script) {
  return post("/execute/sync", {{"script", script}, {"args", Json::array()}});
}

std::string Browser::text(const std::string& selector) {
  return run(
      fmt::format("return document.querySelector({})?.innerText ?? ''", Json(selector).dump()));
}

void Browser::await_text(const std::string& selector, const std::string& part) {
  try {
    wait_until(fmt::format("{} shows '{}'", selector, part),
               [&] { return text(selector).find(part) != std::string::npos; });
  } catch (const Error& error) {
    fail("{}; the page shows: {}\n{}", error.what(), text("body"), join(complaints(), "\n"));
  }
}

void Browser::click(const std::string& selector) {
  const Json query{{"using", "css selector"}, {"value", selector}};
  Json found;
  wait_until("there is " + selector, [&] { return !(found = post("/elements", query)).empty(); });
  post(fmt::format("/element/{}/click", found[0].front().get<std::string>()), Json::object());
}

void Browser::press(const std::string& key) {
  const Json strokes{{{"type", "keyDown"}, {"value", key}}, {{"type", "keyUp"}, {"value", key}}};
  post("/actions",
       {{"actions", Json::array({{{"type", "key"}, {"id", "keys"}, {"actions", strokes}}})}});
}

std::vector<std::string> Browser::complaints() {
  std::vector<std::string> messages;
  for (const Json& entry : post("/se/log", {{"type", "browser"}})) {
    if (entry["source"] != "network") messages.push_back(entry["message"]);
  }
  return messages;
}

}  // namespace sublet::test
