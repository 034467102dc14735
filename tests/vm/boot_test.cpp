#include <gmock/gmock.h>

#include "common/boot/archive.hpp"
#include "common/boot/kernel.hpp"
#include "common/os/machine.hpp"
#include "vm-slots/guest/boot_plan.hpp"

namespace sublet::vm {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<std::string> describe_shares(const driver::SlotSpec& spec) {
  std::vector<std::string> shares;
  for (const auto& share : shares_of(plan_boot(spec))) {
    shares.push_back(share.path() + (share.writable() ? " rw" : " ro"));
  }
  return shares;
}

TEST(BootPlan, SharesTheWholeTreeAsOneWritableRoot) {
  EXPECT_THAT(describe_shares({.shared_folders = {"/home", "/"}}), ElementsAre("/ rw"));
}

TEST(BootPlan, MountsEachFolderOnceAndAfterItsParent) {
  EXPECT_THAT(describe_shares({.root = "/images/a/", .shared_folders = {"/a/b", "/a/", "/c/../a"}}),
              ElementsAre("/images/a ro", "/a rw", "/a/b rw"));
}

TEST(BootPlan, RefusesWhatCannotBeMounted) {
  EXPECT_THROW(plan_boot({.root = "/image", .shared_folders = {"/"}}), Error);
  EXPECT_THROW(plan_boot({.shared_folders = {"home"}}), Error);
}

TEST(BootPlan, LeavesRemoteFoldersToTheServerThatActsAsEachUser) {
  const auto mounts = driver::parse_mounts(
      "1 0 0:1 / / rw shared:1 - nfs head:/root rw\n"
      "2 1 0:2 / /proc/sys/fs/binfmt_misc rw shared:2 - autofs systemd-1 rw\n"
      "3 1 0:3 / /net/home rw - autofs auto.home rw\n"
      "4 3 0:4 / /net/home/alice rw master:4 - nfs4 head:/alice rw\n"
      "5 1 0:5 / /data/big\\040disk rw - lustre mgs:/big rw\n"
      "6 1 0:6 / /data/local rw - ext4 /dev/sda rw\n");
  const auto resolve = [](const os::Path& path) { return path == "/home" ? "/net/home" : path; };
  pb::BootPlan whole = plan_boot({.shared_folders = {"/"}});
  plan_remote_folders(whole, mounts, resolve);
  EXPECT_THAT(whole.remote_folders(), ElementsAre("/data/big disk", "/net/home"));

  pb::BootPlan some = plan_boot({.shared_folders = {"/home", "/data", "/net/homely"}});
  plan_remote_folders(some, mounts, resolve);
  EXPECT_THAT(some.remote_folders(), ElementsAre("/data/big disk", "/home"));
  EXPECT_EQ(some.folders_size(), 2);
}

TEST(BootPlan, AddsTheKernelsShareOfMemoryInWholeHugePages) {
  for (const Bytes size : {Bytes{1}, gibibyte, 1024 * gibibyte + 1}) {
    EXPECT_GT(memory_with_overhead(size), size + size / 64);
    EXPECT_EQ(memory_with_overhead(size) % (2 * mebibyte), 0);
  }
}

TEST(BootPlan, NamesDomainsByClusterAndStably) {
  EXPECT_EQ(domain_name({.name = "low", .directory = "/"}), "sublet-low-af63a24c860189fe");
  EXPECT_NE(domain_name({.name = "low", .directory = "/a/low"}),
            domain_name({.name = "low", .directory = "/b/low"}));
}

class InstalledKernels : public testing::Test {
 protected:
  void TearDown() override { remove_all(root); }

  void install(const std::string& release, std::string_view dependencies,
               std::string_view built_in = "") {
    os::make_directory(root / "boot", 0700);
    os::make_directory(root / "lib/modules" / release, 0700);
    os::replace_file(root / "boot" / ("vmlinuz-" + release), "no kernel");
    os::replace_file(root / "lib/modules" / release / "modules.dep", dependencies);
    os::replace_file(root / "lib/modules" / release / "modules.builtin", built_in);
  }

  const os::Path root = fmt::format("{}sublet-{:x}", testing::TempDir(), os::random_number());
};

TEST_F(InstalledKernels, YieldTheNewestThatHas9p) {
  EXPECT_THAT([&] { boot::GuestKernel::find(root); },
              ThrowsMessage<Error>(HasSubstr("linux-image")));
  install("6.1.0-9-amd64", "fs/9p.ko:\n");
  install("6.1.0-10-amd64", "", "fs/9p.ko\n");
  install("6.1.0-11-cloud-amd64", "fs/ext4.ko: fs/9p.ko\n");
  EXPECT_EQ(boot::GuestKernel::find(root).image.filename(), "vmlinuz-6.1.0-10-amd64");
}

TEST_F(InstalledKernels, ListEachModuleOnceAndAfterWhatItNeeds) {
  install("1",
          "fs/9p.ko.xz: net/9pnet.ko.xz fs/netfs.ko.xz\nnet/9pnet_xen.ko.xz: net/9pnet.ko.xz\n",
          "fs/overlay.ko\n");
  const boot::GuestKernel kernel = boot::GuestKernel::find(root);
  std::vector<std::string> names;
  for (const os::Path& file : kernel.module_files({{"9p", "overlay", "9pnet_xen"}})) {
    names.push_back(file.filename());
  }
  EXPECT_THAT(names, ElementsAre("netfs.ko.xz", "9pnet.ko.xz", "9p.ko.xz", "9pnet_xen.ko.xz"));
  EXPECT_THAT([&] { kernel.module_files({{"virtio_pci"}}); },
              ThrowsMessage<Error>(HasSubstr("lacks the module virtio_pci")));
}

TEST_F(InstalledKernels, AreCheckedBeforeTheyAreUnpacked) {
  install("1", "fs/9p.ko:\n");
  EXPECT_THAT([&] { boot::GuestKernel::find(root).unpack(); },
              ThrowsMessage<Error>(HasSubstr("is not a kernel")));
}

TEST(Decompress, PassesPlainBytesThrough) {
  EXPECT_EQ(boot::decompress("plain bytes"), "plain bytes");
}

}  // namespace
}  // namespace sublet::vm
