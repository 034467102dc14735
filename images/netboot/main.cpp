// sublet-netboot serves diskless machines what they boot from, with a dnsmasq for DHCP and TFTP.
// A daemon runs it, with a BootService on its standard input.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "common/model/size.hpp"
#include "common/os/machine.hpp"
#include "images/netboot/dhcp.hpp"
#include "images/netboot/keeper.hpp"
#include "images/netboot/routes.hpp"

namespace sublet::netboot {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t machines_at_once = 64;

[[noreturn]] void quit(std::string_view why) {
  os::write_all(STDERR_FILENO, fmt::format("{}\n", why));
  ::_exit(1);
}

void start_dnsmasq(const pb::BootService& service) {
  std::thread([script = dnsmasq_for(service)] {
    const os::ScriptResult result = os::run_script(script, {});
    quit(fmt::format(
        "on {}, {}", os::host_name(),
        result.output.size > 0 ? result.output.last_line() : "dnsmasq " + result.failure));
  }).detach();
  // It says nothing when it is ready, and fails within this time if its ports are taken.
  std::this_thread::sleep_for(500ms);
}

[[noreturn]] void serve() {
  static pb::BootService service;
  if (::isatty(STDIN_FILENO) != 0 || !service.ParseFromString(os::read_all(STDIN_FILENO)) ||
      service.folder().empty())
    fail("this program is run by Sublet's daemons; see `sublet metal --help`");
  std::signal(SIGPIPE, SIG_IGN);
  os::make_directory(service.folder(), 0700);
  httplib::Server server;
  server.new_task_queue = [] {
    return std::make_unique<httplib::ThreadPool>(machines_at_once).release();
  };
  server.set_payload_max_length(64 * kibibyte);
  server.set_keep_alive_max_count(1);
  server.set_write_timeout(60s);
  // The library's own choice would let two programs share the port.
  server.set_socket_options([](int socket) {
    const int on = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  server.Get("/boot", [](const httplib::Request&, httplib::Response& response) {
    response.set_content(
        fmt::format("#!ipxe\nchain http://${{next-server}}:{}/${{netX/mac}}/script\n",
                    service.port()),
        "text/plain");
  });
  service.server().empty() ? add_origin(server, service) : add_proxy(server, service);
  if (!server.bind_to_port("0.0.0.0", static_cast<int>(service.port())))
    os::fail_errno("{} cannot listen on port {}", os::host_name(), service.port());
  if (!service.networks().empty()) start_dnsmasq(service);
  os::replace_file(ready_file(service.folder()), "");
  server.listen_after_bind();
  quit("the port for boot files has failed");
}

}  // namespace

void send_file(httplib::Response& response, const os::Path& file) {
  const auto source = std::make_shared<os::Fd>(os::open_file(file, O_RDONLY));
  response.set_content_provider(
      file_size(file), "application/octet-stream",
      [source](std::size_t offset, std::size_t length, httplib::DataSink& sink) {
        std::string block(std::min<std::size_t>(length, 256 * kibibyte), '\0');
        const ssize_t count =
            ::pread(source->get(), block.data(), block.size(), static_cast<off_t>(offset));
        return count > 0 && sink.write(block.data(), count);
      });
}

}  // namespace sublet::netboot

int main() try { sublet::netboot::serve(); } catch (const std::exception& error) {
  sublet::netboot::quit(error.what());
}
