// HTTP/1.1, with or without TLS. Beast stays in server.cpp, which takes a minute to compile.
#pragma once

#include <memory>

#include "common/os/descriptor.hpp"
#include "web/http/message.hpp"

namespace sublet::web {

class HttpServer {
 public:
  // Runs on one of several threads. It may block, and must not throw.
  using Handler = std::function<Response(const Request&)>;
  static constexpr std::size_t threads = 32;

  // Both are PEM text, and empty for plain HTTP. Throws if they do not go together.
  HttpServer(os::Fd listener, const std::string& certificate, const std::string& key);
  ~HttpServer();

  [[noreturn]] void run(Handler handler);
  // From any thread.
  void wake_streams();

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace sublet::web
