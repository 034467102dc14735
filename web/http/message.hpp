#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sublet::web {

struct Request {
  std::string method;                          // GET for HEAD
  std::string target;                          // as it was sent
  std::map<std::string, std::string> headers;  // by their names in lower case
  std::string body;
  std::string address;

  // Empty if there is none.
  std::string header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }
};

struct Piece {
  std::string text;
  bool has_more = false;  // at once
};

struct Response {
  int status = 200;
  std::string type;
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
  // Of a response that goes on. It is asked after each wake_streams(), and now and then besides,
  // until it gives nothing. It may block, and must not throw.
  std::function<std::optional<Piece>(bool is_woken)> stream;
};

}  // namespace sublet::web
