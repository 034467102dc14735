#include "server-integration/metal/config.hpp"

#include <gmock/gmock.h>

namespace sublet::server {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class MetalFile : public testing::Test {
 protected:
  void SetUp() override { os::replace_file(password_, "secret"); }
  void TearDown() override { std::filesystem::remove(password_); }

  pb::MetalConfig parse(const std::string& text) const {
    return parse_metal(
        fmt::format("\xef\xbb\xbf[Defaults]\r\nCPUs = 4\r\nmemory = '8gb'\r\nuser = 'admin'\r\n"
                    "Password-File = '{}'\r\nproperties = 'old'\r\n\r\n[[network]]\r\nsubnet = "
                    "'10.1.0.0/16'\r\n{}",
                    password_.string(), text),
        "metal.toml");
  }

 private:
  os::Path password_ = testing::TempDir() + fmt::format("sublet-password-{}", ::getpid());
};

constexpr std::string_view machine =
    "[[machine]]\nname = 'm1'\nmac = '52-54-00-AB-00-01'\nip = '10.1.0.1'\n";

TEST_F(MetalFile, IsReadAsPeopleSaveIt) {
  const pb::MetalConfig config =
      parse(fmt::format("{}redfish = 'bmc1'\ncpus = 8\nproperties = 'wide'\n[[mount]]\nsource = "
                        "'10.1.0.9:/export'\npath = '/home/'\noptions = 'ro'",
                        machine));
  const MachineConfig& first = config.machines(0);
  EXPECT_EQ(first.mac(), "52:54:00:ab:00:01");
  EXPECT_EQ(first.controller().redfish(), "https://bmc1");
  EXPECT_EQ(first.spec().cpus(), 8);
  EXPECT_THAT(first.spec().properties(), testing::ElementsAre("old", "wide"));
  EXPECT_EQ(config.recipe().mounts(0).options(), "vers=4.2,ro");
  EXPECT_THAT(describe_machine(config, first).slots(0).shared_folders(),
              testing::ElementsAre("/home"));
}

TEST_F(MetalFile, SaysWhatIsWrongAndWhere) {
  const std::string whole = fmt::format("{}ipmi = 'bmc1'\n", machine);
  for (const auto& [text, error] : std::map<std::string, std::string>{
           {std::string(machine), "metal.toml:10: a machine needs its controller's address"},
           {whole + "redfish = 'b'", "not both"},
           {whole + whole, "another machine has m1"},
           {whole + "firmware = 'efi'", "is not one of bios, uefi"},
           {"[[machine]]\nip = '10.2.0.1'", "no [[network]] has 10.2.0.1"},
           {"[[network]]\nsubnet = '10.1.1.0/24'", "it overlaps 10.1.0.0/16"},
           {"[boot]\narguments = \"quiet\\nshell\"", "one line"},
           {"[[mount]]\nsource = 'nfs'", "10.0.0.5:/export/home"}})
    EXPECT_THAT(([&, &text = text] { parse(text); }), ThrowsMessage<Error>(HasSubstr(error)));
}

}  // namespace
}  // namespace sublet::server
