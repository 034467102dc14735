#include "common/model/signal.hpp"

#include <csignal>
#include <cstring>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet {

int parse_signal(std::string_view text) {
  std::string name = lower_case(trim(text));
  if (name.starts_with("sig")) name.erase(0, 3);
  for (int number = 1; number < NSIG; ++number) {
    const char* known = ::sigabbrev_np(number);
    if (name == std::to_string(number) || (known != nullptr && name == lower_case(known)))
      return number;
  }
  fail(Fault::bad_signal, "'{}' is not a signal, such as TERM or USR1", printable(text));
}

}  // namespace sublet
