// Explicit conversions between anybf16::bfloat16 and CUDA's __nv_bfloat16, which copy the bits.
#pragma once

#include <cuda_bf16.h>

#include "anybf16/bfloat16.hpp"

template <>
struct anybf16::ForeignBfloat16<__nv_bfloat16> : std::true_type {};
