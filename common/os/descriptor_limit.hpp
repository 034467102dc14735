#pragma once

#include <cstddef>

namespace sublet::os {

// As far as it goes, and returns it.
std::size_t raise_descriptor_limit();
// For a child: as it was before, since programs that use select() count on that.
void restore_descriptor_limit();

}  // namespace sublet::os
