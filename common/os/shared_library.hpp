// For large libraries that most runs of a daemon never call, and so need not load.
#pragma once

namespace sublet::os {

// Loads the library at the first call, for good. Throws if either is missing.
void* find_function(const char* library, const char* name);

// Each `Site` is a type of its own, and so remembers its own function.
template <class Function, class Site>
Function* imported(const char* library, const char* name, Site /*site*/) {
  static auto* const function = reinterpret_cast<Function*>(find_function(library, name));
  return function;
}

}  // namespace sublet::os

// A function that a header has declared, from the library with this soname.
#define SUBLET_IMPORT(library, function) \
  ::sublet::os::imported<decltype(function)>(library, #function, [] {})
