#include "base/os/shared_library.hpp"

#include <dlfcn.h>

#include "base/check.hpp"

namespace anybf16::os {

SharedLibrary::SharedLibrary(const std::string& name,
                             std::span<const std::filesystem::path> folders) {
  constexpr int flags = RTLD_NOW | RTLD_LOCAL;
  handle_ = dlopen(name.c_str(), flags | RTLD_NOLOAD);
  for (const std::filesystem::path& folder : folders) {
    if (handle_ == nullptr) handle_ = dlopen((folder / name).c_str(), flags);
  }
  if (handle_ == nullptr) handle_ = dlopen(name.c_str(), flags);
  if (handle_ == nullptr) fail("cannot load {}", dlerror());
}

void* SharedLibrary::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  require(address != nullptr, "the installed library is too old: it lacks {}", symbol);
  return address;
}

std::filesystem::path own_folder() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&own_folder), &library);
  return std::filesystem::weakly_canonical(library.dli_fname).parent_path();
}

}  // namespace anybf16::os
