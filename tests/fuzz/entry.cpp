// What libFuzzer calls. An input's first byte picks one of the parsers of SUBLET_AREA.
#include <cstdint>

#include "tests/fuzz/seeds.hpp"

namespace sublet::fuzz {
namespace {

std::size_t parser_for(std::string_view input) {
  return static_cast<unsigned char>(input[0]) % SUBLET_AREA().parsers.size();
}

void plant_seeds(const os::Path& corpus) {
  int number = 0;
  for (const Seed& seed : seeds_of(SUBLET_AREA())) {
    os::replace_file(corpus / fmt::format("seed-{}", ++number),
                     static_cast<char>(seed.parser) + seed.input);
  }
}

void show_as_seed(const os::Path& finding) {
  const std::string input = os::read_file(finding);
  if (input.empty()) return;
  fmt::print(stderr, "For tests/fuzz/seeds/{}.txt:\n{}\n", SUBLET_AREA().name,
             to_line(SUBLET_AREA(), {parser_for(input), input.substr(1)}));
}

}  // namespace

// The last argument is a corpus to explore from, or a finding to repeat.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  if (*count < 2) return 0;
  const os::Path last = (*arguments)[*count - 1];
  if (is_directory(last)) plant_seeds(last);
  if (is_regular_file(last)) show_as_seed(last);
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  if (!input.empty()) accepts(SUBLET_AREA().parsers[parser_for(input)], input.substr(1));
  return 0;
}

}  // namespace sublet::fuzz
