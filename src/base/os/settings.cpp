#include "base/os/settings.hpp"

#include <cstdlib>

namespace anybf16::os {

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_switched_on(const char* name) { return !setting(name).empty() && setting(name) != "0"; }

}  // namespace anybf16::os
