#include "tests/federation/sites.hpp"

namespace sublet::test {

void SitesTest::add_site(const std::string& name, const std::string& flags) {
  add_machine(name);
  on(name);
  init_server();
  join(name, flags);
  keys_[name] = shell_on(name, "sublet site key");
}

std::string SitesTest::entry_for(const std::string& site, const std::string& keys) {
  return fmt::format("[[site]]\nname = '{}'\nkey = '{}'\n{}\n", site, keys_.at(site), keys);
}

void SitesTest::configure(const std::string& site, const std::string& text) {
  os::replace_file(cluster_dir(site) / "sites.toml", text);
  shell_on(site, "sublet site reload");
}

void SitesTest::peer(const std::vector<std::string>& sites) {
  for (const std::string& site : sites) {
    std::string text;
    for (const std::string& other : sites) {
      if (other != site)
        text +=
            entry_for(other, fmt::format("server = '{}'\nsend = 'batch'\nusers = 'alice'", other));
    }
    configure(site, text);
  }
  for (const std::string& site : sites) {
    wait_until(site + " is linked to all", [&] {
      return shell_on(site, "sublet site list --json | jq 'all(.connected_to)'") == "true";
    });
  }
  go_home();
}

void SitesTest::await_link(const std::string& from, const std::string& to) {
  wait_until(from + " is linked to " + to,
             [&] { return listed(from, to, "connected_to") == "true"; });
}

void SitesTest::go_home() {
  on("home");
  become("alice");
}

void SitesTest::occupy(const std::string& site) {
  on(site);
  become("alice");
  await_state(submit(wait_at("free-" + site), "-W site=home"), "R");
  go_home();
}

std::string SitesTest::start_job(const std::string& options) const {
  std::string job = submit(note_run + wait_at("end"), options);
  await_file(job + ".runs");
  return job;
}

std::string SitesTest::listed(const std::string& at, const std::string& site,
                              const std::string& field) {
  return shell_on(
      at, fmt::format("sublet site list --json | jq -r '.[] | select(.name == \"{}\").{}'", site,
                      field));
}

}  // namespace sublet::test
