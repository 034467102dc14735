// seeds/AREA.txt has an input to a line: a parser's name, a blank, and the bytes, with \n and \xHH
// as in C. An input that has found a fault stays there for good.
#pragma once

#include <string>
#include <vector>

#include "tests/fuzz/area.hpp"

namespace sublet::fuzz {

struct Seed {
  std::size_t parser = 0;  // its index in the area
  std::string input;
};

std::vector<Seed> seeds_of(const Area& area);
std::string to_line(const Area& area, const Seed& seed);

}  // namespace sublet::fuzz
