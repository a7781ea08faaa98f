// One instruction of an elementwise program, applied to contiguous arrays.
#pragma once

#include <cstdint>

#include "core/program.hpp"

namespace anybf16::cpu {

struct ElementCall {
  const void* in[3];
  void* out;  ///< May be one of the inputs.
  std::int64_t count;
  Rounding rounding = Rounding::nearest_even;
  std::uint64_t immediate = 0;
  std::uint64_t first_index = 0;  ///< For stochastic rounding.
};

using ElementKernel = void (*)(const ElementCall&);

/// What picks a kernel: an instruction, and the type of its first operand.
struct ElementKey {
  Op op;
  DType operand;
  DType result;
  Rounding rounding = Rounding::nearest_even;
};

/// For the costly functions of f32, in lane code on several vectors at once. Null for the rest.
ElementKernel find_bundled_kernel(const ElementKey& key);

/// For the rest of bf16, f16 and f32, in lane code. Null for other types.
ElementKernel find_lane_kernel(const ElementKey& key);

/// For casts from bf16 or a built-in type to a built-in type.
ElementKernel find_cast_kernel(DType from, DType to);

/// For f64, integers and booleans, in loops that the compiler vectorises.
ElementKernel find_plain_kernel(const ElementKey& key);

/// The fastest there is.
ElementKernel find_element_kernel(const ElementKey& key);

/// Writes `count` values of the float or accumulator type `dtype` to `to`, in its accumulator type.
void load_accumulators(const void* from, DType dtype, void* to, std::int64_t count);

/// Adds `bias`, unless it is null, to `count` accumulators and rounds them to `dtype`.
void store_accumulators(void* from, const void* bias, void* to, DType dtype, std::int64_t count);

}  // namespace anybf16::cpu
