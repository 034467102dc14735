#include "cli/sublet/output.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/model/text.hpp"
#include "common/os/descriptor.hpp"

namespace sublet::cli {

void print(std::string_view text) {
  if (!os::write_all(STDOUT_FILENO, text)) os::fail_errno("cannot write the output");
}

void warn(std::string_view sentence) {
  os::write_all(STDERR_FILENO, fmt::format("sublet: {}\n", printable_lines(sentence, "  ")));
}

std::string table(const std::vector<std::vector<std::string>>& rows, std::string_view indent) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column)
      line += fmt::format("{:{}}  ", row[column], widths[column]);
    text += fmt::format("{}{}\n", indent, trim(line));
  }
  return text;
}

std::string or_dash(const std::string& text) { return text.empty() ? "-" : printable(text); }

std::string printable_lines(std::string_view text, std::string_view indent) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, '\n')) lines.push_back(printable(line));
  return join(lines, fmt::format("\n{}", indent));
}

}  // namespace sublet::cli
