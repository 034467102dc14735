#pragma once

#include <string_view>

namespace sublet {

// "USR1", "SIGUSR1" in any case, or a number. Throws Fault::bad_signal.
int parse_signal(std::string_view text);

}  // namespace sublet
