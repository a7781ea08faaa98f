#pragma once

#include <string_view>

namespace anybf16::legalize {

/// bitcode/exports.cpp, compiled with those two switches of the lane code.
std::string_view lane_bitcode(bool flushes_denormals, bool divides_inexactly);

}  // namespace anybf16::legalize
