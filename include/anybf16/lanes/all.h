// The lane code: every element function, written once in the subset common to C++ and OpenCL C 1.2.
//
// Include a prelude, not this file: scalar.hpp, opencl.h, or the CPU back end's lanes-inl.h. The
// lane files have no include guards, because Highway compiles them once per instruction set.
//
// A prelude supplies:
//   f32, u32, i32, mask       Lane types with C's operators. Literals have the lane's exact type.
//   as_f32, as_u32, as_i32    Bit casts.
//   to_f32(i32), to_i32(f32)  Conversions. to_i32 truncates, and its result must fit.
//   fma, sqrt, rint, trunc, floor, ceil, is_nan        On f32.
//   min, max, mul_hi          On integers; mul_hi on u32 only.
//   select(mask, yes, no), any_lane(mask)
//   ANYBF16_LANE              Declares a function that is always inlined,
//   ANYBF16_LANE_CONSTEXPR    one that also serves constant expressions,
//   ANYBF16_LANE_LARGE        and one that is too large to force inline.
//   ANYBF16_FLUSHES_DENORMALS 1 if arithmetic may take f32 subnormals for zero, else 0.
//   ANYBF16_DIVIDES_INEXACTLY 1 if `/` and sqrt may be a few ulp off, else 0.
//
// Three rules keep the bits the same everywhere:
//   - No `*` feeds a `+` or `-`, since a user's compiler would fuse them. Write fma, or
//     rounded_product where the product must be rounded first.
//   - Subnormals are told apart, taken apart and built with integer operations (bits.h, scaling.h).
//   - A lane's result never depends on whether another lane took a slow path.
//
// A bf16 value is an f32 whose low 16 bits are zero.

// Each file uses only those above it.
// clang-format off
#include "anybf16/lanes/bits.h"
#include "anybf16/lanes/rounding.h"
#include "anybf16/lanes/conversions.h"
#include "anybf16/lanes/random.h"
#include "anybf16/lanes/comparison.h"
#include "anybf16/lanes/division.h"
#include "anybf16/lanes/wide.h"
#include "anybf16/lanes/scaling.h"
#include "anybf16/lanes/integral.h"
#include "anybf16/lanes/arithmetic.h"
#include "anybf16/lanes/remainder.h"
#include "anybf16/lanes/roots.h"
#include "anybf16/lanes/coefficients.h"
#include "anybf16/lanes/exponential.h"
#include "anybf16/lanes/logarithm.h"
#include "anybf16/lanes/power.h"
#include "anybf16/lanes/trigonometric.h"
#include "anybf16/lanes/inverse_trigonometric.h"
#include "anybf16/lanes/hyperbolic.h"
#include "anybf16/lanes/error_function.h"
#include "anybf16/lanes/activations.h"
// clang-format on
