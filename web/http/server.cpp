#include "web/http/server.hpp"

// Boost 1.74 forgets it.
#include <utility>
//
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core.hpp>
#include <boost/beast/http.hpp>
#include <boost/beast/ssl.hpp>
#include <set>

#include "common/model/size.hpp"
#include "common/model/text.hpp"
#include "common/os/descriptor_limit.hpp"
#include "common/os/tcp.hpp"

namespace sublet::web {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;
using namespace std::chrono_literals;

constexpr auto patience = 30s;
constexpr auto heartbeat = 10s;
constexpr std::size_t most_connections = 2048;
constexpr std::size_t most_connections_each = 256;
constexpr std::uint32_t largest_header = 64 * kibibyte;  // a Kerberos ticket can be that large
constexpr Bytes largest_body = mebibyte;

using Parser = http::request_parser<http::string_body>;

}  // namespace

struct HttpServer::State {
  asio::io_context context{1};
  tcp::acceptor acceptor{context};
  std::optional<asio::ssl::context> tls;
  std::optional<asio::thread_pool> workers;
  Handler handler;
  std::multiset<std::string> addresses;  // one for each connection
  std::set<asio::steady_timer*> sleepers;
  std::uint64_t wakings = 0;
};

namespace {

using State = HttpServer::State;

template <class Result>
awaitable<void> call_into(const std::function<Result()>& work, Result& result) {
  result = work();
  co_return;
}

template <class Result>
awaitable<Result> on_a_worker(State& state, const std::function<Result()>& work) {
  Result result;
  co_await asio::co_spawn(*state.workers, call_into(work, result), use_awaitable);
  co_return result;
}

Request request_of(Parser& parser, const std::string& address) {
  http::request<http::string_body> message = parser.release();
  Request request{
      .method = message.method() == http::verb::head ? "GET" : std::string(message.method_string()),
      .target = std::string(message.target()),
      .body = std::move(message.body()),
      .address = address};
  for (const auto& field : message)
    request.headers[lower_case(std::string(field.name_string()))] = std::string(field.value());
  return request;
}

// Written out here, since Beast's serializer would double the time of a build.
std::string text_of(const Response& response, bool keeps_alive, bool has_body) {
  const auto reason = http::obsolete_reason(http::int_to_status(response.status));
  std::string text = fmt::format("HTTP/1.1 {} {}\r\n", response.status, std::string(reason));
  for (const auto& [name, value] : response.headers)
    text += fmt::format("{}: {}\r\n", name, printable(value));
  if (!response.type.empty()) text += fmt::format("Content-Type: {}\r\n", response.type);
  if (!response.stream) text += fmt::format("Content-Length: {}\r\n", response.body.size());
  text += fmt::format("Connection: {}\r\n\r\n", keeps_alive ? "keep-alive" : "close");
  return has_body ? text + response.body : text;
}

std::string refusal_of(beast::error_code error) {
  const bool is_large = error == http::error::body_limit;
  return text_of({is_large ? 413 : 400, "application/json",
                  fmt::format(R"({{"error":"{}","code":1}})",
                              is_large ? "a request can have 1 MB" : "that is no HTTP request")},
                 false, true);
}

template <class Stream>
awaitable<void> send(Stream& stream, const std::string& text) {
  beast::get_lowest_layer(stream).expires_after(patience + 1s * (text.size() >> 16));
  co_await asio::async_write(stream, asio::buffer(text), use_awaitable);
}

// Returns whether it was woken.
awaitable<bool> sleep_unless_woken(State& state, std::uint64_t wakings) {
  if (state.wakings != wakings) co_return true;
  asio::steady_timer timer(state.context, heartbeat);
  state.sleepers.insert(&timer);
  beast::error_code cancelled;
  co_await timer.async_wait(asio::redirect_error(use_awaitable, cancelled));
  state.sleepers.erase(&timer);
  co_return state.wakings != wakings;
}

template <class Stream>
awaitable<void> send_stream(State& state, Stream& stream, const Response& response) {
  bool is_woken = true;
  const std::function<std::optional<Piece>()> next = [&] { return response.stream(is_woken); };
  for (;;) {
    const std::uint64_t wakings = state.wakings;
    const std::optional<Piece> piece = co_await on_a_worker(state, next);
    if (!piece) co_return;
    if (!piece->text.empty()) co_await send(stream, piece->text);
    if (!piece->has_more) is_woken = co_await sleep_unless_woken(state, wakings);
  }
}

template <class Stream>
awaitable<void> converse(State& state, Stream& stream, const std::string& address) {
  beast::flat_buffer buffer;
  for (bool keeps_alive = true; keeps_alive;) {
    Parser parser;
    parser.header_limit(largest_header);
    parser.body_limit(largest_body);
    beast::get_lowest_layer(stream).expires_after(patience);
    beast::error_code error;
    std::string text;
    while (!error && !parser.is_done()) {
      co_await http::async_read_some(stream, buffer, parser,
                                     asio::redirect_error(use_awaitable, error));
      if (error || !text.empty() || parser.is_done() || !parser.is_header_done() ||
          !beast::iequals(parser.get()[http::field::expect], "100-continue"))
        continue;
      text = "HTTP/1.1 100 Continue\r\n\r\n";
      co_await send(stream, text);
    }
    if (error) {
      text = refusal_of(error);
      if (parser.got_some()) co_await send(stream, text);
      co_return;
    }
    const bool has_body = parser.get().method() != http::verb::head;
    keeps_alive = parser.keep_alive();
    const Request request = request_of(parser, address);
    const std::function<Response()> handle = [&] { return state.handler(request); };
    const Response response = co_await on_a_worker(state, handle);
    keeps_alive &= !response.stream;
    text = text_of(response, keeps_alive, has_body);
    co_await send(stream, text);
    if (response.stream && has_body) co_await send_stream(state, stream, response);
  }
}

awaitable<void> serve(State& state, tcp::socket socket, std::string address) {
  if (!state.tls) {
    beast::tcp_stream stream(std::move(socket));
    co_return co_await converse(state, stream, address);
  }
  beast::ssl_stream<beast::tcp_stream> stream(std::move(socket), *state.tls);
  stream.next_layer().expires_after(patience);
  co_await stream.async_handshake(asio::ssl::stream_base::server, use_awaitable);
  co_await converse(state, stream, address);
  stream.next_layer().expires_after(1s);
  co_await stream.async_shutdown(use_awaitable);
}

awaitable<void> accept_all(State& state) {
  const std::size_t room = std::min(most_connections, os::raise_descriptor_limit() - 64);
  for (;;) {
    beast::error_code error;
    tcp::socket socket(state.context);
    co_await state.acceptor.async_accept(socket, asio::redirect_error(use_awaitable, error));
    if (error) continue;
    const std::string address = os::peer_address(socket.native_handle());
    // Behind a proxy, or on a login node, everybody has the same address.
    const bool is_shared = address == "127.0.0.1" || address == "::1";
    if (state.addresses.size() >= room ||
        (!is_shared && state.addresses.count(address) >= most_connections_each))
      continue;
    os::tune_connection(socket.native_handle());
    asio::co_spawn(state.context, serve(state, std::move(socket), address),
                   [&state, place = state.addresses.insert(address)](const std::exception_ptr&) {
                     state.addresses.erase(place);
                   });
  }
}

}  // namespace

HttpServer::HttpServer(os::Fd listener, const std::string& certificate, const std::string& key)
    : state_(std::make_unique<State>()) {
  int family = 0;
  socklen_t size = sizeof family;
  if (::getsockopt(listener.get(), SOL_SOCKET, SO_DOMAIN, &family, &size) != 0)
    os::fail_errno("there is no socket to listen on");
  state_->acceptor.assign(family == AF_INET ? tcp::v4() : tcp::v6(), listener.release());
  if (certificate.empty()) return;

  asio::ssl::context& tls = state_->tls.emplace(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(tls.native_handle(), TLS1_2_VERSION);
  tls.set_password_callback([](auto...) { return std::string(); });
  beast::error_code error;
  if (tls.use_certificate_chain(asio::buffer(certificate), error))
    fail("its certificate is not one in PEM ({})", error.message());
  if (tls.use_private_key(asio::buffer(key), asio::ssl::context::pem, error) ||
      SSL_CTX_check_private_key(tls.native_handle()) != 1)
    fail("its key must be the certificate's, in PEM and without a passphrase");
}

HttpServer::~HttpServer() = default;

void HttpServer::run(Handler handler) {
  state_->handler = std::move(handler);
  state_->workers.emplace(threads);
  asio::co_spawn(state_->context, accept_all(*state_), asio::detached);
  state_->context.run();
  fail("it accepts no more connections");
}

void HttpServer::wake_streams() {
  asio::post(state_->context, [&state = *state_] {
    ++state.wakings;
    for (asio::steady_timer* timer : state.sleepers) timer->cancel();
  });
}

}  // namespace sublet::web
