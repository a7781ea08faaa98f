#pragma once

#include "support/operations.hpp"

namespace anybf16::test {

/// The operations that only SPIR-V has: OpenCL's and SPIR-V's built-in functions, and constrained
/// intrinsics on float that name a rounding mode.
std::vector<Operation> builtins(int length);

}  // namespace anybf16::test
