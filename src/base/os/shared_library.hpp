#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace anybf16::os {

/// A library that is loaded at run time, and stays loaded.
class SharedLibrary {
 public:
  /// The one called `name` that the process has already, or else the first in `folders`, or else
  /// the system's. Throws if there is none.
  explicit SharedLibrary(const std::string& name,
                         std::span<const std::filesystem::path> folders = {});

  /// Throws if it is missing.
  void* find(const char* symbol) const;

 private:
  void* handle_ = nullptr;
};

/// The folder of anybf16's own library.
std::filesystem::path own_folder();

}  // namespace anybf16::os

#define ANYBF16_QUOTED(name) #name
/// Declares a member that calls `name` in the member `library`, with the type that its header
/// gives.
#define ANYBF16_IMPORT(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.find(ANYBF16_QUOTED(name)))
