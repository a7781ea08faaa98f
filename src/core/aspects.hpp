// The environment variables that override what a device would choose.
#pragma once

#include <string_view>

#include "anybf16/device.hpp"

namespace anybf16 {

/// Empty if the variable is not set.
std::string_view setting(const char* name);

bool is_switched_on(const char* name);

inline bool emulation_forced() { return is_switched_on("ANYBF16_EMULATE"); }

}  // namespace anybf16
