#include "tests/web/web_site.hpp"

namespace sublet::test {

void WebSite::SetUp() {
  WithImages::SetUp();
  if (IsSkipped()) return;
  REQUIRE(os::find_program("curl"), "install curl");
}

void WebSite::open(const std::string& flags) {
  up(flags);
  shell("qmgr -c 'set queue owner acl_users += alice'");
  turn_web_on();
}

void WebSite::turn_web_on() {
  shell("sublet up --web");
  for (const char* name : {"alice", "bob"}) {
    become(name);
    tokens_[name] = shell("sublet token");
  }
  become("");
  tokens_["root"] = shell("sublet token");
}

Answer WebSite::curl(const std::string& arguments) const {
  const std::string output = attempt("curl -sg -w '\\n%{http_code}' " + arguments).output;
  const auto last = output.rfind('\n');
  return {std::stoi(output.substr(last + 1)), output.substr(0, last)};
}

Answer WebSite::call(const std::string& method, const std::string& path, const Json& body) const {
  return curl(
      fmt::format("-X {} --oauth2-bearer {} {} {}", method, own_token(),
                  body.is_null() ? "" : "--json " + shell_quote(body.dump()),
                  shell_quote(address + (path.starts_with('/') ? path : "/api/v1/" + path))));
}

Json WebSite::get(const std::string& path) const {
  const Answer answer = call("GET", path);
  if (answer.status != 200) fail("{} is answered with {}: {}", path, answer.status, answer.text);
  return answer.json();
}

std::string WebSite::all(const std::string& path, const std::string& field) const {
  std::vector<std::string> values;
  for (Json page = get(path);;) {
    for (const Json& item : page["items"]) values.push_back(item.at(field));
    if (page["next"].is_null()) return sublet::join(values, " ");
    page = get(fmt::format("{}{}cursor={}", path, path.find('?') == std::string::npos ? '?' : '&',
                           page["next"].get<std::string>()));
  }
}

std::string WebSite::start_guest() {
  become("bob");
  std::string job = submit("touch $PBS_JOBID.started\n" + wait_at("end"), "-v SECRET=swordfish");
  await_file(job + ".started");
  become("alice");
  return job;
}

}  // namespace sublet::test
