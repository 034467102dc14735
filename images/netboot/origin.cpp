// The server's boot files.
#include <mutex>

#include "common/boot/archive.hpp"
#include "common/driver/provisions.hpp"
#include "images/netboot/bundle.hpp"
#include "images/netboot/places.hpp"
#include "images/netboot/routes.hpp"

namespace sublet::netboot {
namespace {

using httplib::Request;
using httplib::Response;

class Origin {
 public:
  explicit Origin(const pb::BootService& service)
      : service_(service),
        folder_(service.folder()),
        bundle_(make_bundle(service.recipe(), folder_ / "bundle")) {}

  // Calls `handle` only for a machine that is to boot, and only for that machine or its relay.
  httplib::Server::Handler guard(void (Origin::*handle)(pb::DisklessPlan&, const Request&,
                                                        Response&)) {
    return [this, handle](const Request& request, Response& response) {
      const auto bytes = os::try_read_file(plan_file(folder_, request.matches[1]));
      pb::DisklessPlan plan;
      if (!bytes || !plan.ParseFromString(*bytes) || !may_ask(request, plan)) {
        response.status = 404;
        return;
      }
      try {
        (this->*handle)(plan, request, response);
      } catch (const std::exception& error) {
        pb::BootProgress failure;
        failure.set_verdict(pb::BootProgress::HOSTS_FAULT);
        failure.set_text(std::string("the server cannot serve it: ") + error.what());
        note(plan, failure);
        response.status = 500;
      }
    };
  }

  // UEFI finds the two archives by the names on the command line.
  void script(pb::DisklessPlan& plan, const Request&, Response& response) {
    pb::BootProgress progress;
    progress.set_text("it loads its kernel");
    note(plan, progress);
    response.set_content(
        fmt::format("#!ipxe\nkernel files/{} initrd={} initrd=plan {}=${{next-server}}:{} {}\n"
                    "initrd files/{}\ninitrd plan\nboot\n",
                    bundle_.kernel, bundle_.initramfs, server_variable, service_.port(),
                    service_.recipe().arguments(), bundle_.initramfs),
        "text/plain");
  }

  void whole_plan(pb::DisklessPlan& plan, const Request&, Response& response) {
    const pb::BootRecipe& recipe = service_.recipe();
    plan.mutable_modules()->Assign(bundle_.modules.begin(), bundle_.modules.end());
    *plan.mutable_mounts() = recipe.mounts();
    const auto paths = [](const auto& list) {
      return std::vector<os::Path>(list.begin(), list.end());
    };
    const driver::Provisions provisions =
        driver::gather_provisions(paths(recipe.files()), paths(recipe.scripts()), std::nullopt);
    for (const driver::SiteFile& file : provisions.files) put(file, *plan.add_files());
    for (const driver::SiteFile& file : provisions.boot_scripts) put(file, *plan.add_scripts());

    const std::scoped_lock lock(writing_);
    const os::Path draft = folder_ / "plan.cpio";
    boot::CpioWriter archive(draft);
    archive.add_file(plan_in_initramfs, plan.SerializeAsString(), 0600);
    archive.finish();
    response.set_content(os::read_file(draft), "application/octet-stream");
    std::filesystem::remove(draft);
  }

  void file(pb::DisklessPlan& plan, const Request& request, Response& response) {
    const std::string digest = request.matches[2];
    if (digest == plan.image().digest())
      return send_file(response, os::Path(service_.images()) / digest);
    if (digest == bundle_.kernel || digest == bundle_.initramfs)
      return send_file(response, folder_ / "bundle" / digest);
    response.status = 404;
  }

  void progress(pb::DisklessPlan& plan, const Request& request, Response&) {
    if (pb::BootProgress progress; progress.ParseFromString(request.body)) note(plan, progress);
  }

 private:
  bool may_ask(const Request& request, const pb::DisklessPlan& plan) const {
    if (!plan.is_relayed()) return request.remote_addr == plan.ip();
    const std::string shown = request.get_header_value(relay_header);
    const std::string& secret = service_.relay_secret();
    return shown.size() == secret.size() &&
           CRYPTO_memcmp(shown.data(), secret.data(), shown.size()) == 0;
  }

  static void put(const driver::SiteFile& file, pb::DisklessPlan::File& planned) {
    planned.set_path(file.path);
    planned.set_contents(file.contents);
    planned.set_mode(file.mode);
  }

  void note(const pb::DisklessPlan& plan, const pb::BootProgress& progress) {
    const std::scoped_lock lock(writing_);
    os::replace_file(progress_file(folder_, plan.mac()), progress.SerializeAsString());
  }

  const pb::BootService& service_;
  os::Path folder_;
  Bundle bundle_;
  std::mutex writing_;
};

}  // namespace

void add_origin(httplib::Server& server, const pb::BootService& service) {
  static Origin origin(service);
  server.Get(machines_path("script"), origin.guard(&Origin::script));
  server.Get(machines_path("plan"), origin.guard(&Origin::whole_plan));
  server.Get(machines_path(files_path), origin.guard(&Origin::file));
  server.Post(machines_path("progress"), origin.guard(&Origin::progress));
}

}  // namespace sublet::netboot
