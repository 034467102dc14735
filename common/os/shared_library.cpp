#include "common/os/shared_library.hpp"

#include <dlfcn.h>

#include "common/model/error.hpp"

namespace sublet::os {

void* find_function(const char* library, const char* name) {
  void* const loaded = ::dlopen(library, RTLD_LAZY | RTLD_LOCAL);
  void* const function = loaded == nullptr ? nullptr : ::dlsym(loaded, name);
  if (function == nullptr) fail("{}; install the package that has {}", ::dlerror(), library);
  return function;
}

}  // namespace sublet::os
