// What the pbs_ calls share: connections, and the turning of exceptions into pbs_errno.
#pragma once

#include <functional>
#include <string_view>

#include "common/wire/client.hpp"

namespace sublet::libtorque {

inline std::string text_of(const char* text) { return text == nullptr ? "" : text; }

// Sublet's programs are in the `bin` beside this library's folder.
void find_programs();

// Sets pbs_errno, and returns that. Nothing is thrown into the caller's C.
int with_client(int connection, const std::function<void(wire::Client&)>& call) noexcept;

}  // namespace sublet::libtorque
