// A QEMU machine with no disk, behind OpenIPMI's simulator of a controller.
#include <iostream>

#include "tests/metal/metal_test.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;

constexpr const char* bios = "/usr/share/seabios/bios-256k.bin";
constexpr const char* uefi = "/usr/share/ovmf/OVMF.fd";
// Where scripts/test has unpacked NFS-Ganesha.
constexpr const char* unpacked = "/var/cache/sublet-tests/site/root";

class Diskless : public MetalTest {
 protected:
  void SetUp() override {
    ::setenv("SUBLET_TEST_SLOWDOWN", "4", 0);
    MetalTest::SetUp();
    if (IsSkipped()) return;
    REQUIRE(os::find_program("ipmi_sim") && os::find_program("ipmitool"),
            "install openipmi and ipmitool");
    shell("ip tuntap add tap0 mode tap && ip link set tap0 master eth0 up");
  }

  void TearDown() override {
    if (HasFailure())
      std::cout
          << attempt_on(server(), "sublet metal list; tail -n 60 console.log ganesha.log").output;
    attempt_on(server(), "for file in *.pid; do kill -9 $(cat $file); done");
    MetalTest::TearDown();
  }

  void start_controller(const char* firmware) {
    write("lan.conf", fmt::format(R"(name "m1"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 9623
  priv_limit admin
  allowed_auths_admin md5
  guid a123456789abcdefa123456789abcdef
endlan
chassis_control "{}/tests/metal/controller {} {}"
user 2 true "admin" "secret" admin 10 md5
)",
                                  SUBLET_SOURCE, mac, firmware));
    write("commands",
          "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nmc_enable "
          "0x20\n");
    shell(
        "ipmi_sim -n -c lan.conf -f commands -s $PWD/ipmi >ipmi.log 2>&1 </dev/null & echo $! "
        ">ipmi.pid");
    wait_until("the controller listens",
               [this] { return !shell("ss -Huln sport = :9623").empty(); });
  }

  void start_nfs() {
    write("ganesha.conf", fmt::format(R"(
NFS_CORE_PARAM {{ Protocols = 4; Enable_NLM = false; Enable_RQUOTA = false; Plugins_Dir = "{1}/usr/lib/x86_64-linux-gnu/ganesha"; }}
NFS_KRB5 {{ Active_krb5 = false; }}
NFSV4 {{ Graceless = true; Only_Numeric_Owners = true; UseGetpwnam = true; RecoveryRoot = "{0}/recovery"; }}
EXPORT {{ Export_Id = 1; Path = "{0}"; Pseudo = /work; Access_Type = RW; SecType = sys; FSAL {{ Name = VFS; }} }}
)",
                                      directory().string(), unpacked));
    shell(fmt::format(
        "LD_LIBRARY_PATH={0}/usr/lib/ganesha:{0}/usr/lib/x86_64-linux-gnu {0}/usr/bin/ganesha.nfsd "
        "-f $PWD/ganesha.conf -L $PWD/ganesha.log -p $PWD/ganesha.pid",
        unpacked));
    wait_until("NFS is served", [this] {
      return read("ganesha.log").find("NFS SERVER INITIALIZED") != std::string::npos;
    });
  }

  void start(const std::string& keys, const std::string& network) {
    configure("ip = '192.0.2.100'\nipmi = '127.0.0.1'\nipmi_port = 9623\ncipher_suite = 3\n" + keys,
              network +
                  "\n[boot]\nmodules = ['virtio_pci', 'virtio_net']\narguments = 'console=ttyS0 "
                  "quiet mitigations=off'");
    become("alice");
  }
};

TEST_F(Diskless, IsSwitchedOnForAJobRebootedForAnotherAndSwitchedOffWhenIdle) {
  REQUIRE(exists(os::Path(unpacked) / "usr/bin/ganesha.nfsd"), "run scripts/test --slow");
  start_controller(bios);
  start_nfs();
  start("idle_time = 5",
        fmt::format("[[mount]]\nsource = '192.0.2.1:/work'\npath = '{}'", directory().string()));
  EXPECT_EQ(read("power-ons"), "");
  const std::string script =
      std::string(print_system) + "hostname; id -un; stat -f -c %T / .; echo $ID >>by-nfs\n";
  const std::string first = submit(script + "qstat | grep -c alice\n", "-l nodes=1:one");
  const std::string second = submit(script, "-l nodes=1:two");
  ASSERT_EQ(exit_status(first), "0");
  EXPECT_EQ(output(first), "one\nm1\nalice\ntmpfs\nnfs\n2\n");
  ASSERT_EQ(exit_status(second), "0");
  EXPECT_EQ(output(second), "two\nm1\nalice\ntmpfs\nnfs\n");
  EXPECT_EQ(read("by-nfs"), "one\ntwo\n");

  await_power("off");
  EXPECT_THAT(
      shell(
          "ipmitool -I lanplus -C 3 -H 127.0.0.1 -p 9623 -U admin -P secret chassis power status"),
      HasSubstr("is off"));
  EXPECT_EQ(read("power-ons"), "on\non\n");
}

TEST_F(Diskless, BootsByUefiFromItsRelayAndDeliversItsOutput) {
  start_controller(uefi);
  add_machine("rack");
  join("rack", "--login");
  start("firmware = 'uefi'", "relay = 'rack'");
  write("script", print_system);
  const std::string job = shell("qsub -o system -e /dev/null -l nodes=1:two script 2>/dev/null");
  ASSERT_EQ(exit_status(job), "0");
  EXPECT_EQ(read("system"), "two\n");
  EXPECT_EQ(shell_on("rack", "ls $SUBLET_DIR/host/netboot/cache | wc -l"), "3");
}

}  // namespace
}  // namespace sublet::test
