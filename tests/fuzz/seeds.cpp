#include "tests/fuzz/seeds.hpp"

#include <algorithm>

#include "common/model/text.hpp"

namespace sublet::fuzz {
namespace {

std::string unescaped(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    if (text.starts_with("\\x")) {
      bytes += static_cast<char>(std::stoi(std::string(text.substr(2, 2)), nullptr, 16));
      text.remove_prefix(4);
    } else {
      const bool is_newline = text.starts_with("\\n");
      bytes += is_newline ? '\n' : text[0];
      text.remove_prefix(is_newline ? 2 : 1);
    }
  }
  return bytes;
}

}  // namespace

std::vector<Seed> seeds_of(const Area& area) {
  const std::string text = os::read_file(fmt::format("{}/{}.txt", SUBLET_SEEDS, area.name));
  std::vector<Seed> seeds;
  for (const std::string_view line : split(text, '\n')) {
    if (line.empty() || line.starts_with('#')) continue;
    const std::string_view name = line.substr(0, line.find(' '));
    const auto parser = std::ranges::find(area.parsers, name, &Parser::name);
    if (parser == area.parsers.end()) fail("{} has no parser named {}", area.name, name);
    seeds.push_back({static_cast<std::size_t>(parser - area.parsers.begin()),
                     unescaped(line.substr(std::min(name.size() + 1, line.size())))});
  }
  return seeds;
}

std::string to_line(const Area& area, const Seed& seed) {
  std::string line = fmt::format("{} ", area.parsers[seed.parser].name);
  for (const unsigned char byte : seed.input) {
    if (byte >= ' ' && byte <= '~' && byte != '\\') {
      line += static_cast<char>(byte);
    } else {
      line += byte == '\n' ? "\\n" : fmt::format("\\x{:02x}", byte);
    }
  }
  return line;
}

}  // namespace sublet::fuzz
