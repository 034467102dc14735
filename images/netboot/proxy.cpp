// A relay's boot files: each large one is fetched from the server once, and the rest is passed on.
#include <fcntl.h>

#include <mutex>

#include "common/http/client.hpp"
#include "common/os/tcp.hpp"
#include "images/archive.hpp"
#include "images/netboot/routes.hpp"

namespace sublet::netboot {
namespace {

namespace fs = std::filesystem;
using httplib::Request;
using httplib::Response;

constexpr std::size_t files_kept = 12;

bool is_from_its_machine(const pb::BootService& service, const Request& request) {
  return std::ranges::any_of(service.networks(), [&](const pb::BootService::Network& network) {
    return std::ranges::any_of(network.leases(), [&](const pb::BootService::Lease& lease) {
      return lease.mac() == request.matches[1] && lease.ip() == request.remote_addr;
    });
  });
}

std::string at_server(const pb::BootService& service, const Request& request) {
  const auto port = static_cast<std::uint16_t>(service.port());
  return fmt::format("http://{}{}", os::format_endpoint(service.server(), port), request.path);
}

void pass_on(const pb::BootService& service, const Request& request, Response& response) {
  const http::Response answer =
      http::call({.method = request.method,
                  .url = at_server(service, request),
                  .headers = {{"Content-Type", "application/octet-stream"},
                              {relay_header, service.relay_secret()}},
                  .body = request.body});
  response.status = answer.status;
  response.set_content(answer.body, "application/octet-stream");
}

void drop_the_least_used(const os::Path& cache) {
  std::vector<fs::directory_entry> files{fs::directory_iterator(cache), {}};
  std::ranges::sort(files, std::greater(), [](auto& file) { return file.last_write_time(); });
  for (; files.size() >= files_kept; files.pop_back()) fs::remove(files.back());
}

void serve_cached(const pb::BootService& service, const Request& request, Response& response) {
  static std::mutex fetching;
  const os::Path cache = os::Path(service.folder()) / "cache";
  const std::string digest = request.matches[2];
  const std::scoped_lock lock(fetching);
  if (!exists(cache / digest)) {
    os::make_directory(cache, 0700);
    drop_the_least_used(cache);
    const os::Fd draft = os::open_file(cache / "draft", O_WRONLY | O_CREAT | O_TRUNC);
    if (!http::call({.url = at_server(service, request),
                     .headers = {{relay_header, service.relay_secret()}},
                     .sink = draft.get()})
             .is_good() ||
        ::fsync(draft.get()) != 0 || images::sha256_of(cache / "draft") != digest)
      fail("the server does not have it");
    fs::rename(cache / "draft", cache / digest);
  }
  last_write_time(cache / digest, fs::file_time_type::clock::now());
  send_file(response, cache / digest);
}

}  // namespace

void add_proxy(httplib::Server& server, const pb::BootService& service) {
  const auto guard = [&service](auto handle) {
    return [&service, handle](const Request& request, Response& response) {
      if (is_from_its_machine(service, request)) return handle(service, request, response);
      response.status = 404;
    };
  };
  server.Get(machines_path("(script|plan)"), guard(pass_on));
  server.Get(machines_path(files_path), guard(serve_cached));
  server.Post(machines_path("progress"), guard(pass_on));
}

}  // namespace sublet::netboot
