#pragma once

#include "web/routes.hpp"
#include "web/surveyor.hpp"

namespace sublet::web {

Routes all_routes();

// Finds a request's route and its user, and words what goes wrong.
class Router {
 public:
  Router(Line& line, bool takes_kerberos) : line_(line), takes_kerberos_(takes_kerberos) {}

  Response handle(const Request& request);

 private:
  Response dispatch(const Request& request, const Route*& chosen);
  Response call(const Route& route, Call call);
  Session sign_in(const Request& request, const Route& route) const;
  // Held while a request is handled, so that nobody takes all of the threads.
  std::shared_ptr<void> take_place(const std::string& user);

  Line& line_;
  bool takes_kerberos_;
  Routes routes_ = all_routes();
  Surveyor surveyor_;
  std::mutex mutex_;
  std::map<std::string, std::size_t> places_;  // by user
};

}  // namespace sublet::web
