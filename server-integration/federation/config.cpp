#include "server-integration/federation/config.hpp"

#include "common/config/membership.hpp"
#include "common/config/table_reader.hpp"
#include "common/config/values.hpp"
#include "common/joining/token.hpp"
#include "common/model/hex.hpp"
#include "common/model/job.hpp"
#include "common/model/text.hpp"

namespace sublet::server {
namespace {

std::string parse_key(const std::string& text) try {
  return to_hex(from_hex(text, joining::fingerprint_size));
} catch (const Error&) {
  fail("it must be the 64 digits that `sublet site key` prints at that site");
}

std::string checked_queue(const std::string& name) {
  check_queue_name(name);
  return name;
}

// "ann", or "ann=guest1".
void add_user(SiteConfig& site, const std::string& text) {
  const auto names = split(text, '=');
  const std::string theirs(trim(names.front()));
  const std::string ours(trim(names.back()));
  if (names.size() > 2 || !is_plain_name(theirs) || !is_plain_name(ours))
    fail("'{}' is neither a user's name nor THEIRS=OURS", printable(text));
  if (ours == "root") fail("no other site's job may run as root");
  if (!site.mutable_users()->insert({theirs, ours}).second) fail("{} is given twice", theirs);
}

SiteConfig read_site(config::TableReader& table) {
  SiteConfig site;
  site.set_port(config::default_port);
  table.text("name", [&](auto& text) { site.set_name(lower_case(config::parse_name(text))); });
  table.text("key", [&](auto& text) { site.set_key(parse_key(text)); });
  table.each_item("server", [&](auto& text) { site.add_servers(config::parse_server_name(text)); });
  table.text("port", [&](auto& text) { site.set_port(config::parse_port(text)); });
  table.each_item("send", [&](auto& text) { site.add_queues_sent(checked_queue(text)); });
  table.text("queue", [&](auto& text) { site.set_queue(checked_queue(text)); });
  table.each_item("users", [&](auto& text) { add_user(site, text); });
  table.forbid_the_rest();

  if (site.name().empty()) table.refuse("this site needs a name");
  if (site.key().empty())
    table.refuse("this site needs the key that `sublet site key` prints there");
  if (site.servers().empty()) {
    table.forbid("port", "it needs a server");
    if (!site.queues_sent().empty()) table.forbid("send", "it needs a server");
  }
  return site;
}

}  // namespace

pb::SitesConfig parse_sites(std::string_view text, const os::Path& file) {
  const toml::table document = config::parse_toml(text, file);
  config::TableReader top(document, file);
  pb::SitesConfig config;
  top.each_table("site", [&](config::TableReader& table) {
    SiteConfig site = read_site(table);
    for (const SiteConfig& other : config.sites()) {
      if (other.name() == site.name()) table.refuse("another site has this name");
      if (other.key() == site.key())
        table.refuse(fmt::format("site {} has this key", other.name()));
    }
    *config.add_sites() = std::move(site);
  });
  top.forbid_the_rest();
  return config;
}

}  // namespace sublet::server
