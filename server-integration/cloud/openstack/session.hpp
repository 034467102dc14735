#pragma once

#include "server-integration/cloud/openstack/credentials.hpp"

namespace sublet::openstack {

// Calls to Nova, with a token from Keystone that is kept in a file between runs.
class Session {
 public:
  Session(Credentials credentials, const os::Path& cache_folder);

  // Each throws with the cloud's own words, after a few tries where that is safe.
  Json get(const std::string& path);
  // Not repeated after a failure that leaves open whether it was carried out.
  void post(const std::string& path, const Json& body);
  // What is gone already is no failure.
  void remove(const std::string& path);
  // The items of all pages.
  std::vector<Json> get_all(const std::string& path, const std::string& collection);

 private:
  http::Response send(const http::Request& request, bool may_repeat) const;
  http::Response call_nova(const std::string& method, const std::string& path,
                           const std::string& body);
  void log_in();

  Credentials credentials_;
  os::Path cache_;
  std::string token_;
  std::string nova_;
};

}  // namespace sublet::openstack
