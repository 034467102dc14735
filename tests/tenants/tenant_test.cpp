// Users' own images and the site's boot scripts, in real containers and guests.
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <list>

#include "common/driver/tenancy.hpp"
#include "common/model/text.hpp"
#include "common/os/cgroup_processes.hpp"
#include "common/os/process.hpp"
#include "lxc/id_map.hpp"
#include "tests/drivers/driven_slot.hpp"
#include "vm-slots/vm_slots.hpp"

namespace sublet::test {
namespace {

namespace fs = std::filesystem;
using hostd::DriverKind;
using testing::EndsWith;
using testing::HasSubstr;

constexpr gid_t lab = 61000;

struct stat status_of(const os::Path& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) os::fail_errno("cannot find {}", path.string());
  return status;
}

void own(const os::Path& path, uid_t user, gid_t group, mode_t mode) {
  if (::chown(path.c_str(), user, group) != 0 || ::chmod(path.c_str(), mode) != 0)
    os::fail_errno("cannot hand over {}", path.string());
}

os::Path put(const os::Path& path, const std::string& text, mode_t mode, uid_t user = 0,
             gid_t group = 0) {
  os::make_directory(path.parent_path(), 0755);
  os::replace_file(path, text);
  own(path, user, group, mode);
  return path;
}

class Tenants : public SandboxTest {
 protected:
  void SetUp() override {
    SandboxTest::SetUp();
    REQUIRE_ROOT();
    os::make_directory(directory() / "cache", 0700);
    image = make_busybox_root("cache/image");
    put(image / "bin/as-root", os::read_file(SUBLET_AS_ROOT), 04755);
    shared = directory() / "shared";
    os::make_directory(shared, 01777);
  }

  void TearDown() override {
    for (DrivenSlot& slot : slots_) {
      if (slot.driver) slot.stop();
    }
    slots_.clear();
    SandboxTest::TearDown();
  }

  DrivenSlot& site_slot(DriverKind kind) {
    DrivenSlot& slot = slots_.emplace_back();
    const std::string place = fmt::format("slot-{}", slots_.size());
    slot.kind = kind;
    slot.workplace = shared;
    slot.spec = {.name = "pool",
                 .directory = directory() / place,
                 .cgroup = sandbox().cgroup.child(place),
                 .root = image,
                 .shared_folders = {shared},
                 .memory = 128 * mebibyte,
                 .libvirt_uri = std::string(vm::private_libvirt)};
    os::make_directory(slot.spec.directory, 0711);
    return slot;
  }

  DrivenSlot& alices_slot(DriverKind kind = DriverKind::lxc) {
    DrivenSlot& slot = site_slot(kind);
    slot.spec.tenant = {"alice", alice_uid, alice_uid, {lab}};
    return slot;
  }

  static DrivenSlot& start(DrivenSlot& slot) {
    slot.replace_driver();
    slot.greet(slot.boot());
    return slot;
  }

  static std::string console_of(const DrivenSlot& slot) {
    return os::last_lines(slot.driver->console_path(), 8);
  }

  static std::string failure_of(DrivenSlot& slot) {
    slot.replace_driver();
    driver::Contact contact = slot.boot();
    const std::string error = contact.error;
    EXPECT_FALSE(slot.try_to_greet(std::move(contact)));
    return error + console_of(slot);
  }

  os::Path script(const std::string& name, const std::string& text, mode_t mode = 0755) const {
    return put(directory() / "site" / name, text, mode);
  }

  // Alice's job, and then the slot's root, try the host's files.
  void expect_only_alices_rights(DrivenSlot& slot) const {
    put(shared / "bob/secret", "bob's\n", 0644, bob_uid, bob_uid);
    own(shared / "bob", bob_uid, bob_uid, 0700);
    put(shared / "krb5cc_bob", "ticket\n", 0600, bob_uid, bob_uid);
    put(shared / "roots", "root's\n", 0660);
    put(shared / "not-for-lab", "others'\n", 0606, bob_uid, lab);
    put(shared / "for-lab", "lab's\n", 0640, bob_uid, lab);
    put(shared / "notice", "notice\n", 0644);
    EXPECT_EQ(slot.run("id -un; cat for-lab; echo mine >mine; chmod 600 mine"), "alice\nlab's\n");
    EXPECT_EQ(slot.run(R"(as-root 'exec 2>/dev/null; id -u; cat mine for-lab
                 cat bob/secret krb5cc_bob roots not-for-lab
                 echo x >>notice; chmod 666 roots; rm -f krb5cc_bob
                 cp /bin/busybox left; chmod 4755 left; mkdir left-folder; mknod left-node c 1 3
                 chown 0 mine; chown 5 mine; chgrp 0 mine; chown 61002 mine
                 echo changed >/bin/new && cat /bin/new')"),
              "0\nmine\nlab's\nchanged\n");
    EXPECT_EQ(os::read_file(shared / "notice"), "notice\n");
    EXPECT_EQ(status_of(shared / "roots").st_mode & ALLPERMS, 0660);
    EXPECT_TRUE(exists(shared / "krb5cc_bob"));
    EXPECT_FALSE(exists(shared / "left-node"));
    EXPECT_FALSE(exists(image / "bin/new"));
    for (const char* name : {"mine", "left", "left-folder"}) {
      if (!exists(shared / name)) continue;
      EXPECT_EQ(status_of(shared / name).st_uid, alice_uid) << name;
      EXPECT_EQ(status_of(shared / name).st_gid, alice_uid) << name;
    }
  }

  // With merged /usr, and links where the host's files and folders go. Those that are absolute
  // would lead to `outside` if they were followed from the host.
  void fill_image_with_links(const os::Path& outside) const {
    os::make_directory(outside, 0755);
    os::make_directory(image / "usr", 0755);
    fs::rename(image / "bin", image / "usr/bin");
    fs::create_symlink("usr/bin", image / "bin");
    for (const char* name : {"etc/passwd", "etc/resolv.conf", "etc/hosts", "dev", "proc", "var"})
      fs::create_symlink(outside / os::Path(name).filename(), image / name);
    fs::create_symlink("/dev", image / *shared.relative_path().begin());
    ::mkfifo((image / "etc/profile").c_str(), 0644);
  }

  os::Path image;
  os::Path shared;

 private:
  std::list<DrivenSlot> slots_;
};

TEST_F(Tenants, RootInAContainerHasOnlyTheTenantsRightsOverTheHostsFiles) {
  DrivenSlot& slot = start(alices_slot());
  EXPECT_TRUE(slot.driver->capabilities().confines);
  expect_only_alices_rights(slot);
  EXPECT_EQ(console_of(slot), "");
}

TEST_F(Tenants, AnImageKeepsItsOwnersAndNoTwoContainersShareARoot) {
  put(image / "etc/mail", "", 0640, 8, 12);
  const std::string look = "stat -c %u:%g /etc/mail /etc/passwd; head -1 /proc/self/uid_map";
  const std::string first = start(alices_slot()).run(look);
  const std::string second = start(alices_slot()).run(look);
  EXPECT_THAT(first, testing::StartsWith("8:12\n0:0\n"));
  EXPECT_GE(parse_unsigned(words(first).at(3)), lxc::first_block_id);
  EXPECT_NE(words(first).at(3), words(second).at(3));
}

TEST_F(Tenants, RootInAContainerStaysInItsCgroupAndAwayFromTheAgent) {
  DrivenSlot& slot = alices_slot();
  slot.spec.devices = {"/dev/full"};
  start(slot);
  const os::Cgroup group = sandbox().cgroup.for_jobs().child("run");
  group.create();
  slot.launch(1, R"(cat /proc/self/oom_score_adj; as-root 'exec 2>/dev/null
      for try in "cat /proc/1/environ" "ls -L /proc/1/fd/3" "ls /proc/1/root/" "umount /proc/sys" \
          "mount -t cgroup2 none /tmp" "unshare -U true" "unshare -m true" "touch /dev/sublet-agent" \
          "mknod /tmp/node c 1 3" "hostname testhost" "ip link set lo mtu 1500"; do
        $try >/dev/null && echo "could $try"
      done
      ls /sys/fs/cgroup; kill -STOP 1; kill -KILL 1; id -u; grep /dev/full /proc/mounts | grep -o " ro,"'
      touch tried; until [ -e go ]; do sleep 0.02; done)",
              driver::entrances_for_tenant(group));
  slot.run_until("the job has tried", [&] { return exists(shared / "tried"); });
  EXPECT_EQ(os::read_file(shared / "out"), "1000\n0\n ro,\n");
  os::kill_all(group);
  slot.run_until("the job ends", [&] { return slot.results.contains(1); });
  wait_until("its cgroup is empty", [&] { return group.remove(); });
}

TEST_F(Tenants, AContainerRunsNobodyElsesJob) {
  DrivenSlot& slot = start(alices_slot());
  slot.user = bob_uid;
  slot.launch(1, "true");
  slot.run_until("the job ends", [&] { return slot.results.contains(1); });
  EXPECT_THAT(slot.results[1].start_failure(), HasSubstr("another user's"));
}

TEST_F(Tenants, OutputThatHasNoPlaceWaitsInTheHostsTmp) {
  DrivenSlot& slot = alices_slot();
  slot.spec.shared_folders = {"/tmp", shared};
  slot.adjust = [](pb::Program& program) {
    program.set_delivers_output(true);
    program.set_error_path("/only/where/it/was/submitted");
  };
  const std::string out = start(slot).run("readlink /proc/self/fd/2");
  const os::Path stand_in = os::Path(trim(out)).parent_path();
  ASSERT_THAT(stand_in.string(), testing::StartsWith("/tmp/sublet-1-"));
  EXPECT_EQ(status_of(stand_in).st_uid, alice_uid);
  fs::remove_all(stand_in);
}

TEST_F(Tenants, NobodyIsRootOverAFolderThatCannotBeGuarded) {
  const os::Path like_nfs = directory() / "like nfs";
  os::make_directory(like_nfs, 0755);
  ASSERT_EQ(::mount("ramfs", like_nfs.c_str(), "ramfs", 0, "mode=1777"), 0);
  remember_mounts();
  DrivenSlot& slot = alices_slot();
  slot.spec.shared_folders.push_back(like_nfs);
  const std::string touch = "touch " + shell_quote((like_nfs / "by-").string());
  slot.spec.boot_scripts = {script("try", touch + "root 2>/dev/null; id -u >/etc/who")};
  EXPECT_EQ(start(slot).run("cat /etc/who; as-root id; " + touch + "job"), "0\nnot root\n");
  EXPECT_FALSE(exists(like_nfs / "by-root"));
  EXPECT_EQ(status_of(like_nfs / "by-job").st_uid, alice_uid);
  EXPECT_THAT(console_of(slot), HasSubstr("setuid programs have no effect"));
}

TEST_F(Tenants, ASlotGetsOnlyTheSitesFilesThatItsTenantMayRead) {
  DrivenSlot& slot = alices_slot();
  slot.spec.files = {script("open", "open\n", 0644), script("keytab", "key\n", 0600)};
  slot.spec.boot_scripts = {script("secret", "touch /ran", 0700),
                            put(directory() / "closed/script", "touch /ran", 0755)};
  fs::permissions(directory() / "closed", fs::perms::owner_all);
  const std::string site = (directory() / "site").string();
  EXPECT_EQ(
      start(slot).run(fmt::format("as-root 'cat {}/* /dev/sublet-boot/* /ran 2>/dev/null'", site)),
      "open\n");
  EXPECT_THAT(console_of(slot), HasSubstr("keytab is left out"));
  EXPECT_THAT(console_of(slot), HasSubstr("secret is left out"));
}

TEST_F(Tenants, BootScriptsRunInOrderAndOnlyTheSitesSlotKeepsTheirServices) {
  const std::vector scripts{
      script("z-first",
             "\xef\xbb\xbf#!/bin/sh\r\nid -u >/etc/order\r\necho hello >/dev/stderr\r\n"),
      script("a-second", "echo second >>/etc/order; setsid sleep 1000 & echo $! >/etc/service")};
  for (DrivenSlot* slot : {&site_slot(DriverKind::lxc), &alices_slot()}) {
    slot->spec.boot_scripts = scripts;
    EXPECT_EQ(start(*slot).run("cat /etc/order; [ -d /proc/$(cat /etc/service) ] && echo runs"),
              slot->spec.tenant ? "0\nsecond\n" : "0\nsecond\nruns\n");
    EXPECT_THAT(console_of(*slot), HasSubstr("z-first\nhello\n"));
  }
}

TEST_F(Tenants, ABootScriptThatFailsEndsTheBoot) {
  for (DrivenSlot* slot :
       {&site_slot(DriverKind::lxc), &alices_slot(), &alices_slot(DriverKind::qemu)}) {
    slot->spec.boot_scripts = {script("licence", "printf 'no licence'; exit 3"),
                               script("later", "echo too late")};
    const std::string failure = failure_of(*slot);
    EXPECT_THAT(failure, HasSubstr("no licence\n"));
    EXPECT_THAT(failure, HasSubstr("the boot script licence exited with 3"));
    EXPECT_THAT(failure, testing::Not(HasSubstr("too late")));
  }
  DrivenSlot& slot = alices_slot();
  slot.spec.boot_scripts = {script("bashful", "#!/bin/bash\n")};
  EXPECT_THAT(failure_of(slot), HasSubstr("lacks the script's interpreter"));
}

TEST_F(Tenants, AContainerBootsARootWithNothingButBusybox) {
  image = directory() / "cache/bare";
  put(image / "bin/busybox", os::read_file(*os::find_program("busybox")), 0755);
  for (DrivenSlot* slot : {&site_slot(DriverKind::lxc), &alices_slot()})
    EXPECT_EQ(start(*slot).run("id -un >/var/tmp/me; cat /var/tmp/me; echo $SHELL"),
              "alice\n/bin/sh\n");
}

TEST_F(Tenants, AContainerBootsARootFullOfLinksAndFollowsNoneOutOfIt) {
  const os::Path outside = directory() / "outside";
  fill_image_with_links(outside);
  fs::create_symlink(outside, image / "usr/lib");
  const os::Path library = put(directory() / "libcard.so.1", "the host's\n", 0644);
  DrivenSlot& tenants = alices_slot();
  tenants.spec.devices = {"/dev/full"};
  tenants.spec.driver_libraries = {library};
  for (DrivenSlot* slot : {&site_slot(DriverKind::lxc), &tenants})
    EXPECT_EQ(start(*slot).run("id -un; pwd -P"), fmt::format("alice\n{}\n", shared.string()));
  EXPECT_EQ(tenants.run("cat /usr/lib/sublet-gpu/*"), "the host's\n");
  EXPECT_TRUE(fs::is_empty(outside));
}

TEST_F(Tenants, ALinkCannotLeadOneSharedFolderIntoAnother) {
  os::make_directory(image / shared.relative_path(), 0755);
  fs::create_symlink(shared, image / "usr");
  DrivenSlot& slot = alices_slot();
  slot.spec.shared_folders.emplace_back("/usr/share");
  EXPECT_THAT(failure_of(slot), HasSubstr("lead the shared folder /usr/share into"));
}

TEST_F(Tenants, AContainerLeavesNothingHoweverDeepItsJobHasDug) {
  DrivenSlot& slot = start(alices_slot());
  EXPECT_EQ(slot.run(R"(cd /var/tmp; deep=$(seq -s/ 500); mkdir heap
      for round in 1 2 3; do mkdir -p new/$deep && mv heap new/$deep && mv new heap || exit; done
      echo dug)"),
            "dug\n");
  slot.stop();
  const std::vector<os::Path> left{fs::directory_iterator(slot.spec.directory), {}};
  EXPECT_THAT(left, testing::ElementsAre(slot.driver->console_path()));
}

TEST_F(Tenants, GuestsOfOneNameBootTogetherAndATenantsHasOnlyTheirRights) {
  fill_image_with_links(directory() / "outside");
  DrivenSlot& tenants = alices_slot(DriverKind::qemu);
  tenants.spec.files = {script("keytab", "key\n", 0600)};
  tenants.spec.boot_scripts = {script("mark", "id -u >/etc/mark; echo marked")};
  DrivenSlot& sites = site_slot(DriverKind::qemu);
  sites.spec.root = directory() / "cache/bare";
  put(sites.spec.root / "bin/busybox", os::read_file(*os::find_program("busybox")), 0755);
  tenants.replace_driver();
  sites.replace_driver();
  EXPECT_TRUE(tenants.driver->capabilities().confines);
  std::optional<driver::Contact> contact;
  sites.driver->boot([&](driver::Contact answer) { contact = std::move(answer); });
  tenants.greet(tenants.boot());
  sites.run_until("the driver answers", [&] { return contact.has_value(); });
  sites.greet(std::move(*contact));

  EXPECT_EQ(sites.run("id -un"), "alice\n");
  sites.stop();
  expect_only_alices_rights(tenants);
  EXPECT_TRUE(exists(shared / "left"));
  EXPECT_EQ(tenants.run(fmt::format(R"(cat /etc/mark; as-root 'exec 2>/dev/null; cat {}')",
                                    tenants.spec.files[0].string())),
            "0\n");
  EXPECT_THAT(console_of(tenants), HasSubstr("keytab is left out"));
  EXPECT_THAT(console_of(tenants), EndsWith("marked"));
  tenants.stop();
  EXPECT_TRUE(fs::is_empty("/dev/shm"));
}

TEST_F(Tenants, WhatCannotBeConfinedIsRefused) {
  DrivenSlot& xen = alices_slot(DriverKind::xen);
  EXPECT_THAT(failure_of(xen), HasSubstr("Xen's guests cannot be held"));
  EXPECT_FALSE(xen.driver->capabilities().confines);

  DrivenSlot& bridged = alices_slot(DriverKind::qemu);
  bridged.spec.network.bridge = "br0";
  EXPECT_THAT(failure_of(bridged), HasSubstr("cannot join the bridge"));

  DrivenSlot& rootless = alices_slot();
  rootless.spec.root.clear();
  EXPECT_THAT(failure_of(rootless), HasSubstr("needs a root of its own"));

  DrivenSlot& in_memory = alices_slot();
  ASSERT_EQ(::mount("ramfs", in_memory.spec.directory.c_str(), "ramfs", 0, nullptr), 0);
  remember_mounts();
  in_memory.spec.root = in_memory.spec.directory / "image";
  os::make_directory(in_memory.spec.root, 0755);
  EXPECT_THAT(failure_of(in_memory), HasSubstr("with other owners"));
  EXPECT_FALSE(in_memory.driver->capabilities().confines);
}

TEST(TenantsIds, KeepClearOfAccountsAndSubordinateRanges) {
  constexpr std::uint32_t first = lxc::first_block_id;
  lxc::IdsInUse used;
  used.add_subordinates(fmt::format("# none\r\n\r\nbob:100000:65536\nann:{}:65537\r\n", first));
  used.add_accounts(fmt::format("eve:x:5:{}::/:\n", first + 2 * lxc::block_size + 9));
  EXPECT_EQ(used.free_blocks().at(0), first + 3 * lxc::block_size);
  used.add_subordinates("all:1:4294967294");
  EXPECT_THAT(used.free_blocks(), testing::IsEmpty());
}

TEST(TenantsIds, StandForThemselvesAndFitTheKernelsPage) {
  const std::vector<std::uint32_t> kept{70000, 1, 0};
  EXPECT_EQ(lxc::id_map(100000, kept), "0 0 1\n1 1 1\n2 100002 65533\n70000 70000 1\n");
  std::vector<std::uint32_t> many;
  for (std::uint32_t group = 10000; group < 60000; group += 150) many.push_back(group);
  EXPECT_LT(lxc::id_map(lxc::first_block_id, many).size(), 4096);
}

TEST_F(Tenants, AGuestCannotFillTheHostsDiskThroughItsConsole) {
  DrivenSlot& slot = alices_slot(DriverKind::qemu);
  slot.replace_driver();
  const os::Path console = put(slot.driver->console_path(), std::string(5 * mebibyte, 'x'), 0600);
  slot.run_until("the console is emptied", [&] { return fs::is_empty(console); });
}

}  // namespace
}  // namespace sublet::test
