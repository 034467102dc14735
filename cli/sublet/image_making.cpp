// `sublet image build` and `import`, which sublet-image carries out.
#include "cli/sublet/commands.hpp"
#include "cli/sublet/delegated.hpp"

namespace sublet::cli {
namespace {

Delegated with_common_options(Command command) {
  Delegated making(command);
  making.option("name", "NAME", "What jobs ask for; a new version replaces an image of that name");
  making.list("property", "A,B", "What jobs can ask for besides its name");
  making.list("user", "A,B", "The users who may use it");
  making.list("group", "A,B", "The Unix groups that may use it");
  making.option("description", "TEXT", "Shown by `sublet image show`");
  making.flag("personal", "For a manager: make it your own, and not the site's");
  making.option("output", "FILE", "Write the image to this file, and register nothing");
  making.option("max-size", "SIZE", "Give up beyond this unpacked size; by default 64gb");
  return making;
}

[[noreturn]] void make(const Delegated& making, const std::string& verb,
                       const std::string& operand) {
  making.run("sublet-image", {verb, operand, found_dir(making.dir()).path()});
}

void add_build(Command image) {
  const Command command = image.add("build", "Build an image from packages, and register it");
  const auto& recipe =
      command.operand("RECIPE", "A TOML file, or a distribution and release such as debian:13");
  Delegated build = with_common_options(command);
  build.list("package", "A,B", "Install these too");
  build.flag("verbose", "Show all that the package manager says");
  command.footer(
      "Distributions: debian, ubuntu, almalinux, rocky, centos, fedora and rhel.\n"
      "`sublet image build debian:13` makes the image debian13, for `qsub -l nodes=1:debian13`.\n"
      "A manager's image is the site's; anyone else's is their own. Root is not needed.");
  command.action([build, &recipe] { make(build, "build", recipe); });
}

void add_import(Command image) {
  const Command command =
      image.add("import", "Register a root tarball, a container image or a disk as an image");
  const auto& file = command.operand("FILE", "A file, a directory, or - for standard input");
  Delegated converting = with_common_options(command);
  converting.option("select", "WHICH",
                    "Among several: a container image's tag, or a partition's number");
  converting.option("platform", "ARCH",
                    "Of a container image, such as arm64; by default this machine's");
  converting.flag("whole-disk",
                  "Keep a disk as it is, with any system, to boot as a cluster's node");
  converting.flag("uefi", "That disk boots by UEFI, not by a BIOS");
  converting.flag("emulated-devices", "Its system has no virtio drivers");
  converting.flag("cloud-init", "Its system takes keys and user data from cloud-init");
  command.footer(
      "It takes a root (tar in any usual compression), an OCI or `docker save` archive, and\n"
      "a qcow2 or raw disk whose root is ext2, ext3 or ext4. The name is by default the file's.");
  command.action([converting, &file] { make(converting, "import", file); });
}

}  // namespace

void add_image_making_commands(Command sublet) {
  add_build(image_group(sublet));
  add_import(image_group(sublet));
}

}  // namespace sublet::cli
