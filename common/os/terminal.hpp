#pragma once

#include <termios.h>

#include <utility>

namespace sublet::os {

// While it lives, every key reaches the program as it is typed. Does nothing to what is no
// terminal.
class RawTerminal {
 public:
  enum class Output { as_before, untouched };

  RawTerminal(int descriptor, Output output);
  RawTerminal(RawTerminal&&) = delete;
  ~RawTerminal();

 private:
  int descriptor_;
  termios before_{};
  bool is_one_;
};

// Rows and columns; zeros for what is no terminal.
std::pair<unsigned, unsigned> window_size(int descriptor);

}  // namespace sublet::os
