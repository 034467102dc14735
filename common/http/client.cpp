#include "common/http/client.hpp"

#include <httplib.h>

#include "common/model/size.hpp"
#include "common/model/text.hpp"

namespace sublet::http {
namespace {

constexpr Bytes largest_body = 64 * mebibyte;

std::size_t start_of_path(const std::string& url) {
  return std::min(url.find('/', url.find("://") + 3), url.size());
}

std::string describe(httplib::Error error) {
  switch (error) {
    case httplib::Error::Connection:
    case httplib::Error::ConnectionTimeout:
      return "cannot be reached";
    case httplib::Error::SSLConnection:
      return "does not speak TLS";
    case httplib::Error::SSLServerVerification:
      return "shows a certificate that is not trusted; name its authority as ca_file";
    case httplib::Error::SSLLoadingCerts:
      return "cannot be checked, as the authority's certificate cannot be read";
    case httplib::Error::Canceled:
      return "sends more than can be kept";
    default:
      return "has given no whole reply";
  }
}

}  // namespace

Response call(const Request& request, const Options& options) {
  const std::string url = parse_url(request.url);
  const std::string origin = url.substr(0, start_of_path(url));
  httplib::Client client(origin);
  client.set_url_encode(false);
  client.set_connection_timeout(options.patience);
  client.set_read_timeout(options.patience);
  client.set_write_timeout(options.patience);
  client.enable_server_certificate_verification(options.checks_certificate);
  if (!options.authority.empty()) client.set_ca_cert_path(options.authority);

  Response response;
  httplib::Request message;
  message.method = request.method;
  message.path = url.size() > origin.size() ? url.substr(origin.size()) : "/";
  message.headers = {request.headers.begin(), request.headers.end()};
  message.body = request.body;
  message.response_handler = [&response](const httplib::Response& head) {
    response.status = head.status;
    return true;
  };
  message.content_receiver = [&](const char* bytes, std::size_t size, std::uint64_t,
                                 std::uint64_t) {
    if (request.sink >= 0 && response.is_good()) return os::write_all(request.sink, {bytes, size});
    response.body.append(bytes, size);
    return response.body.size() <= largest_body;
  };
  const httplib::Result result = client.send(message);
  if (!result) fail("{} {}", origin, describe(result.error()));
  response.status = result->status;
  for (const auto& [name, value] : result->headers) response.headers[lower_case(name)] = value;
  return response;
}

std::string parse_url(const std::string& text) {
  const bool has_scheme = text.starts_with("http://") || text.starts_with("https://");
  if (!has_scheme || start_of_path(text) == text.find("://") + 3 || printable(text) != text ||
      text.find(' ') != std::string::npos)
    fail("'{}' is not an address like https://host:port/path", printable(text));
  return text.ends_with('/') ? text.substr(0, text.size() - 1) : text;
}

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    const bool is_plain = std::isalnum(byte) != 0 || character == '-' || character == '_';
    escaped += is_plain ? std::string{character} : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace sublet::http
