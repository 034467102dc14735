#pragma once

#include <deque>
#include <mutex>

#include "tests/support/web_server.hpp"

namespace sublet::test {

// Keystone v3 and Nova v2.1, as far as workers need them, and as strict as their API references.
// Its instances are made by a program that has Sublet's command interface.
class OpenStack {
 public:
  using Json = nlohmann::json;
  enum class Fate { joins, error, never_joins, reply_is_held, reply_is_an_error };

  struct State {
    std::set<std::string> tokens;
    int logins = 0;
    std::size_t quota = 100;
    std::map<std::string, std::deque<int>> statuses;  // of the next replies, by method
    std::deque<Fate> fates;                           // of the next instances
    bool holds_a_reply = false;
    std::map<std::string, Json> servers;  // by id
    std::vector<Json> requests;           // that have made one
    int later_pages = 0;
  };

  explicit OpenStack(std::string command);
  ~OpenStack();

  std::string auth_url() const { return web_.url() + "/identity"; }
  auto with_state(const auto& use) {
    const std::scoped_lock lock(mutex_);
    return use(state_);
  }
  // One that has no machine behind it.
  void add_server(const std::string& name);

 private:
  void log_in(const httplib::Request& request, httplib::Response& response);
  bool intercepts(const httplib::Request& request, httplib::Response& response);
  void list(const httplib::Request& request, httplib::Response& response);
  void create(const httplib::Request& request, httplib::Response& response);
  void remove(const httplib::Request& request, httplib::Response& response);
  std::string enter(const std::string& name);

  std::string command_;
  std::mutex mutex_;
  State state_;
  int last_id_ = 0;
  WebServer web_;
};

}  // namespace sublet::test
