// The daemons' log, on standard error. One call is one line, whatever the text holds.
#pragma once

#include <fmt/core.h>

#include <string_view>

namespace sublet::log {

enum class Level { info, warning };

void write(Level level, std::string_view line);

constexpr int older_files = 4;
// FILE.1 is the newest of them.
inline std::string older_file(std::string_view file, int age) {
  return fmt::format("{}.{}", file, age);
}

// For as long as standard error is this file, it is put aside whenever it has grown to that size.
// Where standard error is systemd's journal, the file takes its place, and each line goes to both.
void rotate(std::string file, std::size_t size = std::size_t{32} << 20);

template <class... Args>
void info(fmt::format_string<Args...> line, Args&&... args) {
  write(Level::info, fmt::format(line, std::forward<Args>(args)...));
}

template <class... Args>
void warning(fmt::format_string<Args...> line, Args&&... args) {
  write(Level::warning, fmt::format(line, std::forward<Args>(args)...));
}

}  // namespace sublet::log
