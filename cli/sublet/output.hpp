#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sublet::cli {

// Throws if standard output does not take it.
void print(std::string_view text);
void warn(std::string_view sentence);

// Left-aligned columns, each as wide as its widest cell.
std::string table(const std::vector<std::vector<std::string>>& rows, std::string_view indent = "");

// For a table's cell.
std::string or_dash(const std::string& text);

// Text of several lines from a job or a guest, made safe for a terminal.
std::string printable_lines(std::string_view text, std::string_view indent = "");

}  // namespace sublet::cli
