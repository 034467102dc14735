#pragma once

#include <functional>
#include <nlohmann/json.hpp>

namespace sublet::test {

// Headless Chromium, through ChromeDriver. It needs a network namespace with no route out.
class Browser {
 public:
  // Runs a line of sh, and returns its output.
  using Shell = std::function<std::string(const std::string&)>;

  // The characters by which WebDriver names keys.
  static constexpr const char* tab = "\uE004";
  static constexpr const char* enter = "\uE007";

  static bool is_installed();

  explicit Browser(Shell shell);
  // Returns when all of its processes have gone.
  void close();

  void open(const std::string& address);
  void pretend_to_be_a_phone();
  // The body of a function, whose result comes back.
  nlohmann::json run(const std::string& script);
  // What a user sees of the first such element; empty if there is none.
  std::string text(const std::string& selector);
  void await_text(const std::string& selector, const std::string& part);
  // Once there is such an element.
  void click(const std::string& selector);
  void press(const std::string& key);
  // Errors in scripts, and whatever the page's policy has blocked.
  std::vector<std::string> complaints();

 private:
  nlohmann::json post(const std::string& path, const nlohmann::json& body);

  Shell shell_;
  std::string session_;
};

}  // namespace sublet::test
