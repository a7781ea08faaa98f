// Array functions. They take any strides, broadcast as NumPy does, and use vectors and threads.
//
// Each returns its result. If `out` is given, the result is written there; it must have the
// result's type and shape, and may overlap the operands in any way.
#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "anybf16/bfloat16.hpp"
#include "anybf16/lanes/function_list.h"
#include "anybf16/rounding.hpp"
#include "anybf16/tensor.hpp"

/// The elementwise functions that give booleans.
#define ANYBF16_PREDICATES(X) X(isnan) X(isinf) X(isfinite) X(signbit)
#define ANYBF16_RELATIONS(X) X(equal) X(not_equal) X(less) X(less_equal) X(greater) X(greater_equal)

namespace anybf16 {

#pragma GCC visibility push(default)

/// A tensor, or a number. A number is first rounded once to the type of the tensors beside it. An
/// integer that is outside the range of theirs compares by its value, and is otherwise an error.
class Operand {
 public:
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}
  Operand(bfloat16 number) : Operand(static_cast<float>(number)) {}

  template <std::integral T>
    requires(sizeof(T) <= sizeof(std::int64_t))
  Operand(T number) : is_number_(true), is_integer_(true) {
    const std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t> exact = +number;
    tensor_ = Tensor::copy_of(&exact, std::is_signed_v<T> ? DType::i64 : DType::u64, {});
  }

  template <std::floating_point T>
  Operand(T number)
      : Operand(static_cast<double>(number), number <=> static_cast<double>(number), false) {}

  /// A number that a double may not hold, such as an integer of over 64 bits. It is given by the
  /// double nearest to it, and by how it compares with that.
  Operand(double nearest, std::partial_ordering side, bool is_integer);

  /// A number is an int64, a uint64 or a float64 here. The last is rounded to odd, so that it can
  /// be rounded again to a narrower type.
  const Tensor& tensor() const { return tensor_; }
  bool is_number() const { return is_number_; }

  bool is_integer() const { return is_integer_; }

  /// For a number that is a float64 in `tensor()`, the same rounded to nearest.
  double nearest() const { return nearest_; }

 private:
  Tensor tensor_;
  double nearest_ = 0;
  bool is_number_ = false;
  bool is_integer_ = false;
};

#define ANYBF16_UNARY(name) Tensor name(const Tensor& x, const Tensor& out = {});
ANYBF16_UNARY_FUNCTIONS(ANYBF16_UNARY)
ANYBF16_PREDICATES(ANYBF16_UNARY)
#undef ANYBF16_UNARY

#define ANYBF16_BINARY(name) \
  Tensor name(const Operand& a, const Operand& b, const Tensor& out = {});
ANYBF16_BINARY_FUNCTIONS(ANYBF16_BINARY)
ANYBF16_RELATIONS(ANYBF16_BINARY)
#undef ANYBF16_BINARY

/// a * b + c, rounded once.
Tensor fma(const Operand& a, const Operand& b, const Operand& c, const Tensor& out = {});

/// x * 2^exponent, for an integer `exponent`.
Tensor ldexp(const Operand& x, const Operand& exponent, const Tensor& out = {});

/// The fraction, with a magnitude in [0.5, 1), and the int32 exponent.
std::pair<Tensor, Tensor> frexp(const Tensor& x);

/// The fractional part and the integral part.
std::pair<Tensor, Tensor> modf(const Tensor& x);

/// Rounds once. Without a mode: to nearest even, or toward zero for an integer `dtype`. Stochastic
/// rounding depends only on `seed` and on each element's position in row-major order.
Tensor cast(const Tensor& x, DType dtype, std::optional<Rounding> rounding = {},
            std::uint64_t seed = 0, const Tensor& out = {});

/// The mode whose enumerator is spelled `name`. Throws if there is none.
Rounding rounding_named(std::string_view name);

/// Which axes a reduction combines.
struct Over {
  std::optional<Dims> axes = {};  ///< All of them if not given.
  bool keepdims = false;
};

Tensor sum(const Tensor& x, const Over& over = {}, const Tensor& out = {});
Tensor mean(const Tensor& x, const Over& over = {}, const Tensor& out = {});
Tensor prod(const Tensor& x, const Over& over = {}, const Tensor& out = {});
Tensor min(const Tensor& x, const Over& over = {}, const Tensor& out = {});
Tensor max(const Tensor& x, const Over& over = {}, const Tensor& out = {});

/// The int64 position of the first greatest element, or first NaN, counted in row-major order.
Tensor argmax(const Tensor& x, const Over& over = {}, const Tensor& out = {});
Tensor argmin(const Tensor& x, const Over& over = {}, const Tensor& out = {});

/// Along `axis`, or along all elements in row-major order.
Tensor cumsum(const Tensor& x, std::optional<std::int64_t> axis = {}, const Tensor& out = {});

Tensor softmax(const Tensor& x, std::int64_t axis = -1, const Tensor& out = {});

/// As NumPy's matmul.
Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& out = {});

/// Each list has one entry for the height and one for the width.
struct Conv2dOptions {
  Dims stride = {1, 1};
  Dims padding = {0, 0};
  Dims dilation = {1, 1};
  std::int64_t groups = 1;
};

/// `x` is [batch, channels, height, width], and `weight` is [out channels, channels / groups,
/// height, width]. The result has its channels last in memory, but a 1x1 filter may keep the order
/// of `x`.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv2dOptions& options = {}, const Tensor& out = {});

/// `x` itself if it is contiguous, else a row-major copy.
Tensor contiguous(const Tensor& x);

#pragma GCC visibility pop

}  // namespace anybf16
