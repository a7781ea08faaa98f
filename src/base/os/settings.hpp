// Environment variables.
#pragma once

#include <string_view>

namespace anybf16::os {

/// Empty if the variable is not set.
std::string_view setting(const char* name);

bool is_switched_on(const char* name);

inline bool emulation_forced() { return is_switched_on("ANYBF16_EMULATE"); }

}  // namespace anybf16::os
