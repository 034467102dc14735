#include "common/model/dependency.hpp"

#include <array>

#include "common/model/choice.hpp"
#include "common/model/job.hpp"

namespace sublet {
namespace {

constexpr std::size_t most_links = 100'000;
constexpr std::array conditions{Condition::started, Condition::succeeded, Condition::failed,
                                Condition::ended};

std::uint32_t parse_how_many(std::string_view number, std::string_view within) {
  const auto count = parse_unsigned(number);
  if (!count || *count == 0 || *count > largest_index + 1)
    fail(Fault::bad_dependency, "'{}' needs a count of at least 1", printable(within));
  return static_cast<std::uint32_t>(*count);
}

DependencyWish wish_of_type(const std::string& type) {
  if (type == "syncwith") return {Condition::gathered};
  std::vector<std::string> types{"on", "synccount", "syncwith"};
  for (const Condition condition : conditions) {
    for (const bool is_before : {false, true}) {
      for (const bool of_array : {false, true}) {
        if (types.emplace_back(dependency_type(condition, is_before, of_array)) == type)
          return {condition, is_before, of_array && !is_before};
      }
    }
  }
  const std::vector<std::string_view> known(types.begin(), types.end());
  fail(Fault::bad_dependency, "'{}' is not a type such as afterok{}", printable(type),
       suggestion(type, known));
}

// The count may stand before the server's name or after it: 12[][5].head, 12[].head[5].
void name_job(DependencyWish& wish, std::string_view text) {
  wish.job = text;
  const auto open = text.rfind('[');
  const auto close = text.rfind(']');
  if (text.find("[]") < open && close != std::string_view::npos && close > open) {
    wish.count = parse_how_many(text.substr(open + 1, close - open - 1), text);
    wish.job.erase(open, close - open + 1);
  }
  if (!parse_job_reference(wish.job))
    fail(Fault::bad_dependency, "'{}' is not a job's id", printable(text));
}

}  // namespace

std::string dependency_type(Condition condition, bool is_before, bool of_array) {
  constexpr auto words = std::to_array<std::string_view>({"", "ok", "notok", "any"});
  if (condition == Condition::gathered) return "syncwith";
  return fmt::format(
      "{}{}{}", is_before ? "before" : "after",
      of_array && condition == Condition::started ? "start" : name_in(words, condition),
      of_array ? "array" : "");
}

DependencyWishes parse_dependencies(std::string_view text) {
  DependencyWishes wishes;
  if (trim(text).empty()) return wishes;
  for (const std::string_view item : split(text, ',')) {
    // Scripts that build the list in a loop leave a colon over, and Snakemake puts blanks between.
    std::string spaced(item);
    std::ranges::replace(spaced, ':', ' ');
    const auto fields = words(spaced);
    const std::string type = fields.empty() ? "" : lower_case(fields[0]);
    if (type == "on" || type == "synccount") {
      wishes.awaited = parse_how_many(fields.size() == 2 ? fields[1] : "", item);
      wishes.gathers = type == "synccount";
      continue;
    }
    const DependencyWish wish = wish_of_type(type);
    if (fields.size() == 1) fail(Fault::bad_dependency, "{} names no job", type);
    for (const std::string_view job : std::span(fields).subspan(1))
      name_job(wishes.links.emplace_back(wish), job);
    if (wishes.links.size() > most_links)
      fail(Fault::bad_dependency, "it names over {} jobs; make them an array", most_links);
  }
  return wishes;
}

}  // namespace sublet
