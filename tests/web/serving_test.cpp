// Turning the web on and off, and what it is served with.
#include "tests/web/web_site.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class Serving : public WebSite {
 protected:
  int health() const { return curl(fmt::format("{}/health", address)).status; }

  std::string refusal_of(const std::string& config) const {
    write("cluster/web.toml", config);
    const os::Finished up = attempt("sublet up");
    EXPECT_EQ(up.status, 1);
    return up.output;
  }
};

TEST_F(Serving, IsOffUntilAskedForAndStaysAsItWasLeft) {
  up();
  EXPECT_EQ(shell("ss -Hltn"), "");
  EXPECT_THAT(attempt("sublet token --link").output, HasSubstr("sublet up --web"));
  EXPECT_THAT(shell("sublet up --web"), HasSubstr("http://127.0.0.1:15580/#token=sublet_"));
  EXPECT_EQ(shell("ps -o uid= -C sublet-web"), "65534");
  EXPECT_THAT(shell("sublet up --web --dir second; sublet down --dir second"),
              Not(HasSubstr(":15580")));
  shell("sublet down");
  EXPECT_EQ(health(), 0);
  EXPECT_THAT(shell("sublet up"), Not(HasSubstr("token")));
  EXPECT_EQ(health(), 200);

  shell("echo '# mine' >>cluster/web.toml; sublet up --no-web");
  EXPECT_EQ(shell("ss -Hltn"), "");
  shell("sublet up --web; grep mine cluster/web.toml");
  shell("kill -KILL $(pgrep sublet-web)");
  wait_until("it is back", [&] { return health() == 200; });
}

TEST_F(Serving, NeedsTlsOffLoopbackAndKeepsWhatWorks) {
  open();
  shell(
      "for name in ours other; do openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 "
      "-noenc -subj /CN=testhost -keyout cluster/$name.key -out cluster/$name.pem; done");
  EXPECT_THAT(refusal_of("listen = '::'"), HasSubstr("web.toml:1: listen: tokens must not cross"));
  EXPECT_THAT(refusal_of("ports = 80"), HasSubstr("did you mean 'port'"));
  EXPECT_THAT(refusal_of("certificate = 'gone.pem'"), HasSubstr("gone.pem"));
  EXPECT_THAT(refusal_of("certificate = 'host.toml'"), HasSubstr("not one in PEM"));
  EXPECT_THAT(refusal_of("certificate = 'ours.pem'\nkey = 'other.key'"),
              HasSubstr("the certificate's"));
  EXPECT_THAT(refusal_of("keytab = 'ours.pem'"), HasSubstr("keytab"));
  EXPECT_EQ(health(), 200);

  write("cluster/web.toml",
        "\xEF\xBB\xBFListen = '::'\r\n\r\ncertificate = 'ours.pem'\r\nKEY = 'ours.key'\r\n");
  EXPECT_THAT(shell("sublet up"), HasSubstr("is at https://testhost:15580/"));
  EXPECT_EQ(health(), 0);
  add_machine("n1");
  const auto is_reached = [&](const std::string& certificate) {
    return attempt_on("n1", fmt::format("curl -f --cacert cluster/{} https://testhost:15580/health",
                                        certificate))
               .status == 0;
  };
  EXPECT_TRUE(is_reached("ours.pem"));
  shell("cd cluster; cp other.pem ours.pem; cp other.key ours.key; kill -HUP $(cat server.pid)");
  wait_until("the new certificate is shown", [&] { return is_reached("other.pem"); });
}

TEST_F(Serving, KeepsTheClusterUpWhenItsOwnSettingsAreBad) {
  up();
  shell("sublet down");
  EXPECT_THAT(refusal_of("port = 0"), HasSubstr("the cluster is up, but"));
  EXPECT_EQ(exit_status(submit("true")), "0");
}

TEST_F(Serving, AnswersWhatIsNoGoodRequestAndCarriesOn) {
  open();
  const auto raw = [this](const std::string& text) {
    return shell(fmt::format(
        "bash -c {}",
        shell_quote(fmt::format("exec 3<>/dev/tcp/127.0.0.1/15580; printf {} >&3; head -n 1 <&3",
                                shell_quote(text)))));
  };
  EXPECT_EQ(raw("nonsense\\r\\n\\r\\n"), "HTTP/1.1 400 Bad Request");
  EXPECT_EQ(raw("GET /%%zz HTTP/1.1\\r\\n\\r\\n"), "HTTP/1.1 400 Bad Request");
  EXPECT_EQ(raw("GET /../openapi.yaml HTTP/1.1\\r\\n\\r\\n"), "HTTP/1.1 404 Not Found");
  EXPECT_EQ(raw("POST /api/v1/jobs HTTP/1.1\\r\\nContent-Length: 2000000\\r\\n\\r\\n"),
            "HTTP/1.1 413 Payload Too Large");
  const auto posting = [this](const std::string& body) {
    return curl(fmt::format("--oauth2-bearer {} -d {} {}/api/v1/jobs", own_token(),
                            shell_quote(body), address))
        .text;
  };
  EXPECT_THAT(posting("{"), HasSubstr("must be a JSON object"));
  EXPECT_THAT(posting(std::string(50'000, '[')), HasSubstr("nested too deeply"));
  EXPECT_THAT(posting(R"({"script": 1})"), HasSubstr("script must be a string"));
  EXPECT_THAT(posting(R"({"scripts": ""})"), HasSubstr("did you mean 'script'"));
  EXPECT_THAT(call("GET", "jobs?limit=0").text, HasSubstr("from 1 to 1000"));
  EXPECT_THAT(call("GET", "jobs?users=bob").text, HasSubstr("did you mean 'user'"));
  EXPECT_THAT(call("GET", "hosts?holder=me").text, HasSubstr("one of idle, owner"));
  EXPECT_EQ(call("PUT", "jobs").status, 405);
  EXPECT_THAT(curl(fmt::format("-I {}/", address)).text, HasSubstr("default-src 'self'"));

  shell("kill -STOP $(cat cluster/server.pid)");
  EXPECT_EQ(health(), 503);
  shell("kill -CONT $(cat cluster/server.pid)");
  EXPECT_EQ(health(), 200);
}

}  // namespace
}  // namespace sublet::test
