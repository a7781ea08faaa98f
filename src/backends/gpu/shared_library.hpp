#pragma once

#include <initializer_list>

namespace anybf16::gpu {

/// A library that is loaded at run time, and stays loaded.
class SharedLibrary {
 public:
  /// The first of `names` that loads. Throws if none does.
  SharedLibrary(std::initializer_list<const char*> names);

  /// Throws if it is missing.
  void* find(const char* symbol) const;

 private:
  void* handle_ = nullptr;
};

}  // namespace anybf16::gpu

#define ANYBF16_QUOTED(name) #name
/// Declares a member that calls `name` in the member `library`, with the type that its header
/// gives.
#define ANYBF16_IMPORT(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.find(ANYBF16_QUOTED(name)))
