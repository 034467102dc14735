#pragma once

#include <string>
#include <string_view>

namespace sublet {

std::string to_hex(std::string_view bytes);
// Throws unless it stands for that many bytes.
std::string from_hex(std::string_view text, std::size_t size);

}  // namespace sublet
