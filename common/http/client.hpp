// HTTP and HTTPS for helper programs. Every call blocks, and follows no redirection.
#pragma once

#include <map>

#include "common/model/duration.hpp"
#include "common/os/file.hpp"

namespace sublet::http {

using Headers = std::map<std::string, std::string>;

struct Request {
  std::string method = "GET";
  std::string url;
  Headers headers;
  std::string body;
  int sink = -1;  // takes the body of a good reply, which otherwise may have 64 MB
};

struct Response {
  int status = 0;
  Headers headers;  // their names in lower case
  std::string body;

  bool is_good() const { return status >= 200 && status < 300; }
};

struct Options {
  os::Path authority;  // that vouches for servers; empty for the system's
  bool checks_certificate = true;
  Seconds patience{30};  // with a server that is silent
};

// Throws if no whole reply comes. The server may have acted all the same.
Response call(const Request& request, const Options& options = {});

// Throws unless it starts with http:// or https:// and a host. Drops a final slash.
std::string parse_url(const std::string& text);
// For a segment of a path, or a value in a query.
std::string escape(std::string_view text);

}  // namespace sublet::http
