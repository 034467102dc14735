#include "images/netboot/bundle.hpp"

#include <map>

#include "common/boot/archive.hpp"
#include "common/boot/kernel.hpp"
#include "common/driver/site_files.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "common/os/process.hpp"
#include "images/archive.hpp"
#include "images/netboot/places.hpp"

namespace sublet::netboot {
namespace {

namespace fs = std::filesystem;

constexpr std::array usual_drivers{"virtio_pci", "virtio_net", "e1000",   "e1000e",   "igb",
                                   "igc",        "ixgbe",      "i40e",    "ice",      "tg3",
                                   "bnxt_en",    "r8169",      "mlx4_en", "mlx5_core"};
constexpr std::array own_programs{"sublet",          "sublet-agent", "sublet-deliver",
                                  "sublet-diskless", "sublet-hostd", "sublet-join",
                                  "sublet-loader",   "sublet-unpack"};

std::vector<std::string> modules_for(const pb::BootRecipe& recipe,
                                     const boot::GuestKernel& kernel) {
  std::vector<std::string> names(recipe.modules().begin(), recipe.modules().end());
  const auto add_if_there = [&](const char* name) {
    if (kernel.has_module(name)) names.emplace_back(name);
  };
  if (names.empty()) std::ranges::for_each(usual_drivers, add_if_there);
  if (!recipe.mounts().empty()) std::ranges::for_each(std::array{"nfsv3", "nfsv4"}, add_if_there);
  return names;
}

// By their places beneath own_folder; none for a static program.
std::map<std::string, os::Path> libraries_of(const os::Path& program) {
  const auto ldd = os::find_program("ldd");
  if (!ldd) fail("ldd is missing");
  const os::Finished listed = os::run({{*ldd, program}});
  std::map<std::string, os::Path> libraries;
  for (const std::string_view line : split(listed.output, '\n')) {
    const auto fields = words(line);
    if (fields.size() == 4 && fields[1] == "=>" && fields[2].starts_with('/'))
      libraries[fmt::format("lib/{}", fields[0])] = fields[2];
    if (fields.size() == 2 && fields[0].starts_with('/')) libraries["bin/ld.so"] = fields[0];
  }
  return libraries;
}

void add_programs(boot::CpioWriter& archive) {
  const std::string top(own_folder.substr(1));
  for (const char* folder : {"", "/bin", "/lib", "/libexec"}) archive.add_directory(top + folder);
  std::vector<os::Path> programs = driver::job_programs();
  for (const char* name : own_programs) programs.push_back(os::sibling_program(name));
  std::map<std::string, os::Path> files;
  for (const os::Path& program : programs) {
    const std::string name = program.filename();
    if (!exists(program))
      fail("{} is missing; install the package sublet-host here too", program.string());
    if (is_symlink(program) && !read_symlink(program).has_parent_path()) {
      archive.add_link(fmt::format("{}/bin/{}", top, name), read_symlink(program));
      continue;
    }
    auto libraries = libraries_of(program);
    if (!libraries.empty()) archive.add_link(fmt::format("{}/bin/{}", top, name), "sublet-loader");
    files[(libraries.empty() ? "bin/" : "libexec/") + name] = program;
    files.merge(libraries);
  }
  for (const auto& [place, source] : files)
    archive.add_file(fmt::format("{}/{}", top, place), os::read_file(source), 0755);
  archive.add_link("init", top + "/bin/sublet-loader");
}

std::string file_by_digest(const os::Path& draft) {
  std::string digest = images::sha256_of(draft);
  fs::rename(draft, draft.parent_path() / digest);
  return digest;
}

}  // namespace

Bundle make_bundle(const pb::BootRecipe& recipe, const os::Path& folder) {
  const boot::GuestKernel kernel = boot::GuestKernel::find_any(recipe.kernel());
  fs::remove_all(folder);
  os::make_directory(folder, 0700);
  const os::Path draft = folder / "draft";
  Bundle bundle;
  fs::copy_file(kernel.image, draft);
  bundle.kernel = file_by_digest(draft);

  boot::CpioWriter archive(draft);
  for (const os::Path& module : kernel.module_files(modules_for(recipe, kernel))) {
    bundle.modules.push_back(module.filename());
    archive.add_file(module.filename(), boot::decompress(os::read_file(module)), 0600);
  }
  add_programs(archive);
  archive.finish();
  bundle.initramfs = file_by_digest(draft);
  return bundle;
}

}  // namespace sublet::netboot
