#pragma once

// References for the functions that MPFR lacks, composed of ones that it has.

#include <cstdint>

#include "real.hpp"

namespace anybf16::verify {

/// Sets `y` to a function of `x`, losing fewer than 32 bits of y's precision.
using Formula = void (*)(Real& y, const Real& x);

void sigmoid(Real& y, const Real& x);
void silu(Real& y, const Real& x);
void gelu(Real& y, const Real& x);
void gelu_tanh(Real& y, const Real& x);
void softplus(Real& y, const Real& x);

/// The nearest bfloat16 to the exact value of one of the formulas above at the bfloat16 `bits`.
std::uint64_t rounded_formula(Formula formula, std::uint64_t bits);

}  // namespace anybf16::verify
