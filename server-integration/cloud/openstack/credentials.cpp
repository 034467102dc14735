#include "server-integration/cloud/openstack/credentials.hpp"

#include "common/config/server_config.hpp"
#include "common/config/table_reader.hpp"
#include "common/os/secret_file.hpp"

namespace sublet::openstack {
namespace {

using Values = std::map<std::string, std::string>;

Json by_password(Values& values) {
  const auto in_domain = [&values](const std::string& name, const char* domain) {
    return Json{{"name", name},
                {"domain", {{"name", values[domain].empty() ? "Default" : values[domain]}}}};
  };
  Json user = in_domain(values["username"], "user_domain_name");
  user["password"] = values["password"];
  const Json project = values["project_id"].empty()
                           ? in_domain(values["project_name"], "project_domain_name")
                           : Json{{"id", values["project_id"]}};
  return {{"identity", {{"methods", {"password"}}, {"password", {{"user", user}}}}},
          {"scope", {{"project", project}}}};
}

// It has its project already, and Keystone refuses a scope with it.
Json by_application_credential(Values& values) {
  const Json credential{{"id", values["application_credential_id"]},
                        {"secret", values["application_credential_secret"]}};
  return {{"identity",
           {{"methods", {"application_credential"}}, {"application_credential", credential}}}};
}

}  // namespace

Credentials read_credentials(const os::Path& file) {
  const toml::table document = config::parse_toml(os::read_secret_file(file), file);
  config::TableReader table(document, file);
  Credentials credentials;
  table.text("auth_url", [&](auto& text) {
    const std::string url = http::parse_url(text);
    credentials.tokens_url = url + (url.ends_with("/v3") ? "" : "/v3") + "/auth/tokens";
  });
  table.text("region_name", [&](auto& text) { credentials.region = text; });
  table.text("interface", [&](auto& text) { credentials.interface = text; });
  table.text("ca_file", [&](auto& text) {
    credentials.http.authority = config::parse_path(text, file.parent_path());
  });
  Values values;
  const auto keep = [&](const char* key) {
    table.text(key, [&](auto& text) { values[key] = text; });
  };
  keep("application_credential_id");
  keep("application_credential_secret");
  const bool has_credential = !values.empty();
  for (const char* key : {"username", "password", "user_domain_name", "project_name", "project_id",
                          "project_domain_name"})
    has_credential ? table.forbid(key, "an application credential has all that") : keep(key);
  table.forbid_the_rest();

  if (credentials.tokens_url.empty()) table.refuse("it needs an auth_url");
  const bool has_project = values.contains("project_name") || values.contains("project_id");
  if (has_credential ? values.size() < 2
                     : !values.contains("username") || !values.contains("password") || !has_project)
    table.refuse(
        "it needs application_credential_id and application_credential_secret, or else username, "
        "password and project_name");
  credentials.request =
      Json{{"auth", has_credential ? by_application_credential(values) : by_password(values)}}
          .dump();
  return credentials;
}

}  // namespace sublet::openstack
