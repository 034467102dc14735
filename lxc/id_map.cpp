#include "lxc/id_map.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "common/model/sealed.hpp"
#include "common/model/text.hpp"

namespace sublet::lxc {
namespace {

// A map must fit a page. A group that is not in it still gives its rights, and shows as nogroup.
constexpr std::size_t most_kept = 100;

std::set<std::uint32_t> those_that_fit(std::span<const std::uint32_t> kept) {
  const auto first = kept.first(std::min(kept.size(), most_kept));
  return {first.begin(), first.end()};
}

std::string extent(std::uint32_t inside, std::uint32_t outside, std::uint32_t count) {
  return count == 0 ? "" : fmt::format("{} {} {}\n", inside, outside, count);
}

}  // namespace

void IdsInUse::add(std::uint64_t first, std::uint64_t count) {
  if (first < end_of_blocks && count > 0)
    ranges_.emplace_back(first, first + std::min<std::uint64_t>(count, end_of_blocks));
  if (!ranges_.empty() && ranges_.back().second <= sealed_ids.first) ranges_.pop_back();
}

void IdsInUse::add_accounts(std::string_view text) {
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = split(line, ':');
    for (std::size_t index = 2; index < std::min<std::size_t>(fields.size(), 4); ++index) {
      if (const auto id = parse_unsigned(trim(fields[index]))) add(*id);
    }
  }
}

void IdsInUse::add_subordinates(std::string_view text) {
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() < 3) continue;
    add(parse_unsigned(trim(fields[1])).value_or(0), parse_unsigned(trim(fields[2])).value_or(0));
  }
}

bool IdsInUse::is_free(std::uint32_t block) const {
  return std::ranges::none_of(ranges_, [block](const auto& range) {
    return range.first < block + block_size && range.second > block;
  });
}

std::vector<std::uint32_t> IdsInUse::free_blocks() const {
  std::vector<std::uint32_t> blocks;
  for (std::uint32_t block = first_block_id; block < end_of_blocks; block += block_size) {
    if (is_free(block)) blocks.push_back(block);
  }
  return blocks;
}

std::string id_map(std::uint32_t block, std::span<const std::uint32_t> kept) {
  std::string map;
  std::uint32_t next = 0;
  for (const std::uint32_t id : those_that_fit(kept)) {
    map += extent(next, block + next, std::min(id, mapped_ids) - next) + extent(id, id, 1);
    next = std::min(id + 1, mapped_ids);
  }
  return map + extent(next, block + next, mapped_ids - next);
}

std::string id_map_without(std::uint32_t block) {
  const std::uint32_t after = block + block_size;
  return extent(0, 0, block) + extent(after, after, UINT32_MAX - after);
}

std::uint32_t root_on_host(std::uint32_t block, std::span<const std::uint32_t> kept) {
  return those_that_fit(kept).contains(0) ? 0 : block;
}

}  // namespace sublet::lxc
