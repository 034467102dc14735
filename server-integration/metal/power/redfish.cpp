// Redfish (DMTF DSP0266), with basic authentication.
#include <nlohmann/json.hpp>

#include "common/http/client.hpp"
#include "common/model/text.hpp"
#include "common/tls/base64.hpp"
#include "server-integration/metal/power/controller.hpp"

namespace sublet::power {
namespace {

using Json = nlohmann::json;

std::string words_of(const http::Response& response) {
  const Json body = Json::parse(response.body, nullptr, false);
  for (const char* place : {"/error/@Message.ExtendedInfo/0/Message", "/error/message"}) {
    const Json::json_pointer pointer(place);
    if (body.contains(pointer) && body[pointer].is_string())
      return ": " + printable(body[pointer].get<std::string>());
  }
  return "";
}

class Redfish : public Controller {
 public:
  Redfish(const pb::Controller& settings, const std::string& password)
      : is_uefi_(settings.is_uefi()),
        options_{.authority = settings.ca_file(),
                 .checks_certificate = !settings.skips_certificate()},
        login_("Basic " + tls::to_base64(settings.user() + ":" + password)) {
    const std::string url = http::parse_url(settings.redfish());
    origin_ = url.substr(0, url.find("/redfish/"));
    system_ = url.size() > origin_.size() && url.find("/Systems/") != std::string::npos
                  ? url.substr(origin_.size())
                  : only_system();
  }

  bool is_off() override { return read(system_).at("PowerState") == "Off"; }
  void switch_off() override { reset("ForceOff"); }
  void switch_on() override {
    Json boot{{"BootSourceOverrideTarget", "Pxe"}, {"BootSourceOverrideEnabled", "Once"}};
    if (is_uefi_) boot["BootSourceOverrideMode"] = "UEFI";
    // Some controllers take no change without the tag of what it changes.
    http::Headers condition;
    if (const std::string tag = call("GET", system_).headers["etag"]; !tag.empty())
      condition["If-Match"] = tag;
    call("PATCH", system_, {{"Boot", boot}}, condition);
    reset("On");
  }

 private:
  http::Response call(const std::string& method, const std::string& path, const Json& body = {},
                      http::Headers headers = {}) const {
    // Or the password would go to whichever host a reply names.
    if (!path.starts_with('/')) fail("Redfish at {} names the path '{}'", origin_, printable(path));
    headers["Authorization"] = login_;
    headers["Accept"] = "application/json";
    if (!body.is_null()) headers["Content-Type"] = "application/json";
    http::Response response =
        http::call({method, origin_ + path, headers, body.is_null() ? "" : body.dump()}, options_);
    if (!response.is_good())
      fail("Redfish at {} answers {}{}", origin_, response.status, words_of(response));
    return response;
  }

  Json read(const std::string& path) const { return Json::parse(call("GET", path).body); }

  std::string only_system() const {
    const Json members = read("/redfish/v1/Systems").at("Members");
    if (members.size() != 1)
      fail("Redfish at {0} has {1} systems; name one, as in {0}/redfish/v1/Systems/1", origin_,
           members.size());
    return members[0].at("@odata.id");
  }

  void reset(const char* type) const {
    call("POST", read(system_).at("Actions").at("#ComputerSystem.Reset").at("target"),
         {{"ResetType", type}});
  }

  bool is_uefi_;
  http::Options options_;
  std::string login_;
  std::string origin_;
  std::string system_;
};

}  // namespace

std::unique_ptr<Controller> connect_redfish(const pb::Controller& settings,
                                            const std::string& password) {
  return std::make_unique<Redfish>(settings, password);
}

}  // namespace sublet::power
