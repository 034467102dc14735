#pragma once

#include <httplib.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "tests/support/sandbox.hpp"

namespace sublet::test {

// On a free port of the loopback, for stand-ins. It serves from start() until it is destroyed.
class WebServer {
 public:
  WebServer() = default;
  WebServer(const WebServer&) = delete;
  WebServer& operator=(const WebServer&) = delete;
  ~WebServer() { routes.stop(); }

  void start() {
    url_ = fmt::format("http://127.0.0.1:{}", routes.bind_to_any_port("127.0.0.1"));
    thread_ = std::jthread([this] { routes.listen_after_bind(); });
    wait_until("the stand-in serves", [this] { return routes.is_running(); });
  }

  const std::string& url() const { return url_; }

  httplib::Server routes;

 private:
  std::string url_;
  std::jthread thread_;
};

inline void answer(httplib::Response& response, int status, const nlohmann::json& body) {
  response.status = status;
  response.set_content(body.dump(), "application/json");
}

}  // namespace sublet::test
