#include "common/model/index_set.hpp"

#include <algorithm>

#include "common/model/error.hpp"
#include "common/model/job.hpp"
#include "common/model/text.hpp"

namespace sublet {
namespace {

IndexSet::Index parse_index(std::string_view number, std::string_view within) {
  const auto index = parse_unsigned(trim(number));
  if (!index || *index > largest_index) {
    fail(Fault::bad_array, "'{}' is not like 7, 1-10 or 1-9:2, with numbers from 0 to {}",
         printable(within.substr(0, 64)), largest_index);
  }
  return static_cast<IndexSet::Index>(*index);
}

}  // namespace

IndexSet::Run IndexSet::parse_run(std::string_view text) {
  const std::string_view range = text.substr(0, text.find(':'));
  const auto dash = range.find('-');
  Run run{.first = parse_index(range.substr(0, dash), text)};
  run.last = dash == std::string_view::npos ? run.first : parse_index(range.substr(dash + 1), text);
  if (range.size() < text.size()) run.step = parse_index(text.substr(range.size() + 1), text);
  if (run.last < run.first)
    fail(Fault::bad_array, "'{}' runs backwards; write {}-{}", text, run.last, run.first);
  if (run.step == 0) fail(Fault::bad_array, "'{}' has a step of 0", text);
  run.last -= (run.last - run.first) % run.step;
  return run;
}

IndexSet IndexSet::parse(std::string_view text) {
  IndexSet set;
  if (text.empty()) return set;
  for (const std::string_view piece : split(text, ',')) set.runs_.push_back(parse_run(piece));
  const auto is_out_of_order = [](const Run& one, const Run& next) {
    return next.first <= one.last;
  };
  if (std::ranges::adjacent_find(set.runs_, is_out_of_order) == set.runs_.end()) return set;

  std::vector<Index> indices;
  for (const Run& run : set.runs_) {
    for (Index index = run.first; index <= run.last; index += run.step) indices.push_back(index);
    if (indices.size() > largest_index + 1)
      fail(Fault::bad_array, "the ranges overlap too much; name each index once");
  }
  std::ranges::sort(indices);
  indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
  return of_ascending(indices);
}

IndexSet IndexSet::of_ascending(const std::vector<Index>& indices) {
  IndexSet set;
  for (const Index index : indices) {
    Run* run = set.runs_.empty() ? nullptr : &set.runs_.back();
    if (run != nullptr && run->first == run->last) run->step = index - run->first;
    if (run != nullptr && run->last + run->step == index) {
      run->last = index;
    } else {
      set.runs_.push_back({index, index});
    }
  }
  return set;
}

std::string IndexSet::text() const {
  std::vector<std::string> pieces;
  pieces.reserve(runs_.size());
  for (const auto& [first, last, step] : runs_) {
    std::string& piece = pieces.emplace_back(std::to_string(first));
    if (last > first) piece += fmt::format("-{}", last);
    if (last > first && step > 1) piece += fmt::format(":{}", step);
  }
  return join(pieces, ",");
}

std::uint32_t IndexSet::size() const {
  std::uint32_t count = 0;
  for (const Run& run : runs_) count += (run.last - run.first) / run.step + 1;
  return count;
}

std::optional<IndexSet::Index> IndexSet::from(Index index) const {
  const auto run = std::ranges::lower_bound(runs_, index, {}, &Run::last);
  if (run == runs_.end()) return std::nullopt;
  return index <= run->first ? run->first : run->last - (run->last - index) / run->step * run->step;
}

std::vector<IndexSet::Index> IndexSet::all() const {
  std::vector<Index> indices;
  for (auto index = from(0); index; index = from(*index + 1)) indices.push_back(*index);
  return indices;
}

void IndexSet::erase(Index index) {
  if (!contains(index)) return;
  auto place = std::ranges::lower_bound(runs_, index, {}, &Run::last);
  const Run run = *place;
  place = runs_.erase(place);
  if (index < run.last) place = runs_.insert(place, {index + run.step, run.last, run.step});
  if (index > run.first) runs_.insert(place, {run.first, index - run.step, run.step});
}

void IndexSet::erase(const IndexSet& others) {
  std::vector<Index> left = all();
  std::erase_if(left, [&others](Index index) { return others.contains(index); });
  *this = of_ascending(left);
}

ArrayRequest parse_array_request(std::string_view text) {
  const auto percent = text.find('%');
  ArrayRequest request{IndexSet::parse(trim(text.substr(0, percent)))};
  if (percent == std::string_view::npos) return request;
  const auto limit = parse_unsigned(trim(text.substr(percent + 1)));
  if (!limit || *limit == 0 || *limit > UINT32_MAX)
    fail(Fault::bad_array, "after '%' comes how many tasks may run at once, at least 1");
  request.limit = static_cast<std::uint32_t>(*limit);
  return request;
}

}  // namespace sublet
