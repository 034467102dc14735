// What a fuzzer is made of: some parsers, each with what must hold of its results.
#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "common/os/file.hpp"

namespace sublet::fuzz {

struct Parser {
  std::string_view name;
  // Throws Error to refuse the input. Any other exception is a finding.
  void (*parse)(std::string_view input);
};

struct Area {
  std::string_view name;
  std::span<const Parser> parsers;
};

Area commands_area();
Area images_area();
Area model_area();
Area protocols_area();
Area site_area();

// Whether the parser takes the input.
bool accepts(const Parser& parser, std::string_view input);

// Both make a finding: of a property that does not hold, or of the refusal of what we wrote.
void require(bool holds, std::string_view property);
void require_readable(std::string_view written, const std::function<bool()>& reads_the_same);

// The only place in which a fuzzer writes. It goes when the process exits.
const os::Path& own_folder();
void write_in_own_folder(const os::Path& name, std::string_view contents);

}  // namespace sublet::fuzz
