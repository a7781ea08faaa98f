// Explicit conversions between anybf16::bfloat16 and oneAPI's bfloat16, which copy the bits.
#pragma once

#include <sycl/ext/oneapi/bfloat16.hpp>

#include "anybf16/bfloat16.hpp"

template <>
struct anybf16::ForeignBfloat16<sycl::ext::oneapi::bfloat16> : std::true_type {};
