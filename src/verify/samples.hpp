#pragma once

// The inputs of a default run. They are seeded, so every run tries the same ones.

#include <cstdint>
#include <vector>

#include "definition.hpp"

namespace anybf16::verify {

/// All values of a dtype of 8 or 16 bits.
Inputs every_value(DType dtype);

/// All pairs of special values, each special value with random ones, and random pairs.
Inputs pairs();

/// `pairs()`, and pairs for which `estimate` is on or close to a tie.
Inputs pairs_with_near_ties(double (*estimate)(double, double));

/// Every exponent that can take a bfloat16 to another, and ones that overflow careless code.
std::vector<std::int32_t> ldexp_exponents();
Inputs ldexp_inputs();

Inputs fma_inputs();

/// All values of a narrow dtype. For a wide one, values on and beside bfloat16 values and ties.
Inputs cast_inputs(DType from);

}  // namespace anybf16::verify
