// IPMI 2.0, through ipmitool.
#include "common/model/text.hpp"
#include "common/os/process.hpp"
#include "server-integration/metal/power/controller.hpp"

namespace sublet::power {
namespace {

class Ipmi : public Controller {
 public:
  Ipmi(pb::Controller settings, std::string password)
      : settings_(std::move(settings)), password_(std::move(password)) {}

  bool is_off() override { return chassis({"power", "status"}).ends_with("is off"); }
  void switch_off() override { chassis({"power", "off"}); }
  void switch_on() override {
    std::vector<std::string> choice{"bootdev", "pxe"};
    if (settings_.is_uefi()) choice.emplace_back("options=efiboot");
    chassis(choice);
    chassis({"power", "on"});
  }

 private:
  // The password goes by the environment, where other users cannot see it.
  std::string chassis(const std::vector<std::string>& words) const {
    const auto program = os::find_program("ipmitool");
    if (!program) fail("ipmitool is missing on the server");
    std::vector<std::string> arguments{*program,
                                       "-I",
                                       "lanplus",
                                       "-H",
                                       settings_.ipmi(),
                                       "-p",
                                       std::to_string(settings_.port()),
                                       "-U",
                                       settings_.user(),
                                       "-E"};
    if (!settings_.cipher_suite().empty()) arguments.push_back("-C" + settings_.cipher_suite());
    arguments.emplace_back("chassis");
    arguments.insert(arguments.end(), words.begin(), words.end());
    const os::Finished done = os::run({arguments, {{"IPMI_PASSWORD=" + password_}}});
    const std::string last(split(trim(done.output), '\n').back());
    if (done.status != 0) fail("IPMI at {}: {}", settings_.ipmi(), printable(last));
    return last;
  }

  pb::Controller settings_;
  std::string password_;
};

}  // namespace

std::unique_ptr<Controller> connect_ipmi(const pb::Controller& settings,
                                         const std::string& password) {
  return std::make_unique<Ipmi>(settings, password);
}

}  // namespace sublet::power
