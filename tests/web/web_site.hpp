#pragma once

#include <nlohmann/json.hpp>

#include "tests/image_slots/with_images.hpp"
#include "tests/support/network.hpp"

namespace sublet::test {

using Json = nlohmann::json;

struct Answer {
  int status = 0;
  std::string text;

  Json json() const { return Json::parse(text); }
};

// A cluster with its web page on, and a token for each of root, alice and bob. Requests go through
// curl, with the present user's token.
class WebSite : public WithImages<NetworkTest> {
 protected:
  static constexpr const char* address = "http://127.0.0.1:15580";

  void SetUp() override;

  // One host with two CPUs, which alice owns.
  void open(const std::string& flags = "--cpus 2");
  // For a cluster that is up.
  void turn_web_on();
  std::string own_token() const { return tokens_.at(user().empty() ? "root" : user()); }

  // Without a token.
  Answer curl(const std::string& arguments) const;
  // The path starts at /api/v1/, unless it starts with a slash.
  Answer call(const std::string& method, const std::string& path, const Json& body = {}) const;
  // Throws unless it succeeds.
  Json get(const std::string& path) const;
  // One field of each item of each page, with spaces between them.
  std::string all(const std::string& path, const std::string& field) const;

  // Returns once bob's job runs. Then the present user is alice.
  std::string start_guest();

 private:
  std::map<std::string, std::string> tokens_;
};

}  // namespace sublet::test
