// The three programs in this folder are one file, which looks at the name it is called by.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/os/descriptor.hpp"

namespace sublet::tasks {

using Words = std::vector<std::string>;

// They take the words after the program's name, and return the exit code or throw.
int pbsdsh(const Words& words);
int remote_shell(const Words& words);
int task_server(const Words& words);

// Two further modes of the last. `shell` is a path, and then arguments from the 0th on.
int keep_terminal(bool is_real, const Words& shell);
int stand_by_task(os::Fd caller);

// Blocks, also on a stream that someone has made non-blocking. Throws if the text cannot be
// written.
void write_stream(int stream, std::string_view text);

// One line on standard error, after the program's name.
void complain(std::string_view sentence);

// Prints the answer if the word is --help or --version.
bool answers(std::string_view word, std::string_view help);

}  // namespace sublet::tasks
