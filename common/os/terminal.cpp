#include "common/os/terminal.hpp"

#include <sys/ioctl.h>

namespace sublet::os {

RawTerminal::RawTerminal(int descriptor, Output output)
    : descriptor_(descriptor), is_one_(::tcgetattr(descriptor, &before_) == 0) {
  termios raw = before_;
  ::cfmakeraw(&raw);
  if (output == Output::as_before) raw.c_oflag = before_.c_oflag;
  if (is_one_) ::tcsetattr(descriptor_, TCSANOW, &raw);
}

RawTerminal::~RawTerminal() {
  if (is_one_) ::tcsetattr(descriptor_, TCSANOW, &before_);
}

std::pair<unsigned, unsigned> window_size(int descriptor) {
  winsize size{};
  ::ioctl(descriptor, TIOCGWINSZ, &size);
  return {size.ws_row, size.ws_col};
}

}  // namespace sublet::os
