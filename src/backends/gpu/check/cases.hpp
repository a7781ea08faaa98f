// Small pieces of work that show whether a device's kernels give the right bits.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/backend.hpp"

namespace anybf16::gpu {

struct Case {
  std::string name;
  /// Launches on the back end, which is that of the current context, and returns a row-major
  /// result. No element of that is right unless a kernel has written it.
  std::function<Tensor(const Backend&)> run;
};

/// Each kernel once, on bf16.
std::vector<Case> first_use_cases();

/// Every primitive and every function, with each dtype that reaches it on such a device.
std::vector<Case> all_cases(const Aspects& aspects);

// What those two are made of.

void add_primitive_cases(DType dtype, std::vector<Case>& cases);
/// For the variants of kernels that other sizes take.
void add_size_cases(std::vector<Case>& cases);
void add_function_cases(DType dtype, std::vector<Case>& cases);
void add_cast_case(DType dtype, std::vector<Case>& cases);

/// The operations that bf16 models use most, on zeros, ties, subnormals and the like.
Case bf16_arithmetic_case();

/// Varied values in main memory: in (-4, 4) for floats, and from 1 to 9 for integers.
Tensor sample(DType dtype, const Dims& shape, int seed = 0);

/// A tensor on `backend`, full of a pattern that no case has for its result.
Tensor unwritten(const Backend& backend, DType dtype, const Dims& shape);

/// `x`, which is in main memory, on `backend`.
Tensor placed(const Backend& backend, const Tensor& x);

}  // namespace anybf16::gpu
