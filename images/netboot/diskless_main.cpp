// sublet-diskless is the first process of a machine that has booted over the network. It puts its
// image into memory, makes that its root, joins the cluster, and keeps the host daemon running.
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "common/boot/init_network.hpp"
#include "common/boot/init_steps.hpp"
#include "common/driver/boot_scripts.hpp"
#include "common/driver/root_layout.hpp"
#include "common/driver/site_files.hpp"
#include "common/http/client.hpp"
#include "common/os/cluster_dir.hpp"
#include "common/os/machine.hpp"
#include "common/os/pid_file.hpp"
#include "common/os/process.hpp"
#include "images/archive.hpp"
#include "images/netboot/netboot.pb.h"
#include "images/netboot/places.hpp"

namespace sublet::netboot {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Progress = pb::BootProgress;

class Boot {
 public:
  // Returns only if it has failed, and has said why.
  void run() try {
    read_plan();
    join_network();
    fetch_image();
    enter_image();
    furnish();
    report("it mounts its file systems");
    for (const pb::BootMount& mount : plan_.mounts()) mount_nfs(mount);
    blame_ = Progress::IMAGES_FAULT;
    driver::run_boot_scripts();
    blame_ = Progress::HOSTS_FAULT;
    join_cluster();
    keep_daemon();
  } catch (const std::exception& error) {
    report(error.what(), blame_);
  }

 private:
  std::string url(const std::string& rest) const {
    const char* server = std::getenv(server_variable);
    return fmt::format("http://{}/{}/{}", server == nullptr ? "" : server, plan_.mac(), rest);
  }

  // False if the server has not heard.
  bool report(const std::string& text, Progress::Verdict verdict = Progress::GOES_ON) const try {
    os::write_all(STDERR_FILENO, fmt::format("sublet: {}\n", text));
    Progress progress;
    progress.set_text(text);
    progress.set_verdict(verdict);
    return http::call({.method = "POST",
                       .url = url("progress"),
                       .headers = {{"Content-Type", "application/octet-stream"}},
                       .body = progress.SerializeAsString()},
                      {.patience = 5s})
        .is_good();
  } catch (const Error&) {
    return false;
  }

  void read_plan() {
    boot::mount_new("proc", "/proc", 0);
    boot::mount_new("sysfs", "/sys", 0);
    boot::mount_new("devtmpfs", "/dev", 0);
    if (!plan_.ParseFromString(os::read_file(plan_in_initramfs))) fail("the plan is damaged");
    fs::remove(plan_in_initramfs);
    for (const std::string& module : plan_.modules()) {
      try {
        boot::load_module(module);
      } catch (const Error& error) {  // some refuse a machine that lacks their hardware
        os::write_all(STDERR_FILENO, fmt::format("sublet: {}\n", error.what()));
      }
    }
  }

  void join_network() {
    std::string card;
    const bool is_there = boot::eventually([&] {
      for (const auto& entry : fs::directory_iterator("/sys/class/net")) {
        if (os::try_read_file(entry.path() / "address") == plan_.mac() + "\n")
          card = entry.path().filename();
      }
      return !card.empty();
    });
    if (!is_there)
      fail("no card has the address {}; name its driver among the modules", plan_.mac());
    boot::take_host_name(plan_.name());
    boot::take_address({card, plan_.ip(), plan_.prefix(), plan_.gateway()});
    // A switch may take half a minute to open the port.
    const auto is_heard = [this] {
      return report("it fetches its image") || (std::this_thread::sleep_for(1s), false);
    };
    if (!boot::eventually(is_heard)) fail("the boot server does not answer");
  }

  void fetch_image() {
    const pb::ImageVersion& image = plan_.image();
    if (image.size() + image.unpacked_size() > os::physical_memory() / 4 * 3)
      fail("the image {} is too large for its memory", image.name());
    boot::mount_new("tmpfs", "/new", 0, "mode=755,size=80%");
    const os::Fd file = os::open_file("/image", O_WRONLY | O_CREAT);
    if (!http::call({.url = url("files/" + image.digest()), .sink = file.get()}, {.patience = 300s})
             .is_good() ||
        images::sha256_of("/image") != image.digest())
      fail("the image {} has not arrived whole", image.name());
  }

  void enter_image() {
    report("it unpacks its image");
    blame_ = Progress::IMAGES_FAULT;
    images::unpack("/image", "/new", {}, true);
    fs::remove("/image");
    const os::Path own = "/new" / os::Path(own_folder).relative_path();
    fs::remove_all(own);
    fs::copy(own_folder, own, fs::copy_options::recursive | fs::copy_options::copy_symlinks);
    fs::remove_all(own_folder);
    boot::switch_root("/new");
    driver::complete_root();
    if (!fs::exists("/bin/sh")) fail("the image has no /bin/sh");
    blame_ = Progress::HOSTS_FAULT;
    boot::mount_kernel_file_systems();
  }

  void furnish() const {
    for (const auto& list : {plan_.files(), plan_.scripts()}) {
      for (const auto& file : list) driver::install({file.path(), file.contents(), file.mode()});
    }
    for (const driver::SiteFile& file : driver::extended_profiles()) driver::install(file);
    fs::create_symlink(own_folder / os::Path("bin"), driver::programs_in_slot);
  }

  void mount_nfs(const pb::BootMount& mount) const {
    const std::string source = fmt::format("{}:{}", mount.server(), mount.export_());
    std::string options = "addr=" + mount.server();
    unsigned long flags = MS_NODEV | MS_NOSUID;
    for (const std::string_view option : split(mount.options(), ',')) {
      if (option == "ro") flags |= MS_RDONLY;
      if (option != "ro") options += fmt::format(",{}", option);
    }
    if (options.find("vers=3") == std::string::npos) options += ",clientaddr=" + plan_.ip();
    if (::mount(source.c_str(), driver::make_mount_point(mount.path()).c_str(), "nfs", flags,
                options.c_str()) != 0)
      os::fail_errno("cannot mount {} on {}", source, mount.path());
  }

  static os::Finished sublet(std::vector<std::string> words, std::string_view input = "") {
    os::Pipe pipe = os::make_pipe();
    os::write_all(pipe.write.get(), input);
    pipe.write = {};
    words.insert(words.begin(), own_folder / os::Path("bin/sublet"));
    return os::run({.arguments = std::move(words),
                    .environment = {{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}},
                    .descriptors = {pipe.read.get()}});
  }

  void join_cluster() const {
    report("it joins the cluster");
    const os::Path config = own_folder / os::Path("host.toml");
    os::replace_file(config, plan_.host_config());
    driver::make_way_to("/var/lib");
    const os::Finished joined = sublet({"host", "join", "-", "--config", config}, plan_.token());
    if (joined.status != 0 && !os::ClusterDir::own().has_joined())
      fail("it cannot join: {}", trim(joined.output));
    os::write_all(STDERR_FILENO, joined.output);
  }

  // Every orphan is our child, the daemon too.
  [[noreturn]] static void keep_daemon() {
    for (auto next_look = os::uptime();; std::this_thread::sleep_for(200ms)) {
      while (::waitpid(-1, nullptr, WNOHANG) > 0) {
      }
      if (os::uptime() < next_look || os::pid_file_holder(os::ClusterDir::own().hostd_pid()))
        continue;
      os::write_all(STDERR_FILENO, sublet({"up"}).output);
      next_look = os::uptime() + 5s;
    }
  }

  pb::DisklessPlan plan_;
  Progress::Verdict blame_ = Progress::HOSTS_FAULT;
};

}  // namespace
}  // namespace sublet::netboot

int main() {
  if (::getpid() != 1) {
    std::fputs("sublet-diskless runs only as the init of a diskless machine.\n", stderr);
    return 2;
  }
  std::signal(SIGPIPE, SIG_IGN);
  sublet::netboot::Boot().run();
  // Its end would panic the kernel, whose report would bury the reason.
  while (true) ::pause();
}
