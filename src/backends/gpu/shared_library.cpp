#include "backends/gpu/shared_library.hpp"

#include <dlfcn.h>

#include "core/check.hpp"

namespace anybf16::gpu {

SharedLibrary::SharedLibrary(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    handle_ = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
  }
  fail("cannot load {}", dlerror());
}

void* SharedLibrary::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  require(address != nullptr, "the installed library is too old: it lacks {}", symbol);
  return address;
}

}  // namespace anybf16::gpu
