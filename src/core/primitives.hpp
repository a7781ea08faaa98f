// The primitives: all that a back end implements. src/ops checks the arguments, allocates the
// results, and launches no primitive whose result is empty.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "anybf16/tensor.hpp"
#include "base/check.hpp"
#include "core/program.hpp"

namespace anybf16 {

/// A contraction is one FMA chain from +0 for each run of this many terms. The chains' results are
/// added in order.
inline constexpr std::int64_t contraction_block = 256;

/// A reduction is cut into runs of `reduction_block` terms, whose results are combined in order.
/// Within a run, term i goes to partial result i mod `reduction_partials`. The partial results fold
/// in halves: j with j + 16, then with j + 8, and so on.
inline constexpr std::int64_t reduction_block = 8192;
inline constexpr std::int64_t reduction_partials = 32;

// The faults that only a kernel can find.

[[noreturn]] inline void throw_division_by_zero() { fail("integer division by zero"); }

[[noreturn]] inline void throw_bad_index(std::int64_t index, std::int64_t extent) {
  fail("index {} is out of range for an axis of extent {}", index, extent);
}

/// What a reduction by `op` starts from, before it is rounded to the accumulator type.
constexpr double identity_of(Op op) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (op == Op::minimum) return infinity;
  if (op == Op::maximum || op == Op::fmax) return -infinity;
  return op == Op::multiply ? 1 : 0;
}

inline bool is_packed(const Tensor& x) { return x.buffer()->format() != Buffer::Format::strided; }

namespace primitive {

/// out = program(inputs), with the inputs broadcast. An input is apart from `out`, or is `out`.
/// Stochastic rounding counts elements in the memory order of `out`.
struct Elementwise {
  const Program& program;
  std::span<const Tensor* const> inputs;
  const Tensor& out;
};

/// to = from, with `from` broadcast.
struct Copy {
  const Tensor& from;
  const Tensor& to;
};

/// Places in a table, one for each position p of the shape that `table` and `indices` share:
///   &table[p] + sum over j of (&indices[p])[j * index_stride] * steps[j]
/// Index j is an i64 in [-extents[j], extents[j]), and counts from the end if it is negative.
struct Places {
  Tensor table;
  Tensor indices;
  std::int64_t index_stride = 0;
  Dims extents;
  Dims steps;
};

/// out[p] = places[p].
struct Gather {
  const Places& places;
  const Tensor& out;
};

/// places[p] = updates[p], or `combine`(places[p], updates[p]) on an accumulator type. Positions
/// that share a place take their turns in row-major order.
struct Scatter {
  const Places& places;
  const Tensor& updates;
  std::optional<Op> combine;
};

/// Combines the last axis of `in` with add, multiply, minimum or maximum. Some axis of `in` has
/// unit stride; `in` has an arithmetic type and `out` the accumulator type.
struct Reduce {
  Op op;
  const Tensor& in;
  const Tensor& out;
};

/// Running sums or products along axis 1 of the contiguous [outer, length, inner] `values`, in
/// place, on an accumulator type. The CPU also takes i32, and an axis 1 that is flipped.
struct Scan {
  Op op;
  const Tensor& values;
};

/// The positions of the largest or smallest elements in each row of the contiguous `in`, best
/// first and earliest first among equals. `in` has an arithmetic type, or on the CPU i32.
struct TopK {
  const Tensor& in;
  const Tensor& positions;
  bool largest;
  bool nan_first;
};

/// Along the last axis of contiguous float tensors.
struct Softmax {
  enum class Form { plain, log, zero_if_all_masked };
  const Tensor& in;
  const Tensor& out;
  Form form;
};

/// out = (in - mean) / sqrt(variance + epsilon) * scale + bias along the last axis of contiguous
/// float tensors. Without `centre` the mean is taken as zero. The last four tensors are optional
/// and have the accumulator type.
struct Norm {
  const Tensor& in;
  const Tensor& out;
  bool centre;
  double epsilon;
  const Tensor& scale;
  const Tensor& bias;
  const Tensor& mean;
  const Tensor& inverse_deviation;
};

/// out = a @ b + bias, on [batch..., rows, columns] tensors with equal batch axes. The rows of `a`
/// and `out` are contiguous, and so are the rows or the columns of `b` unless it is packed. All
/// three have one accumulator type, which is the type of the optional contiguous `bias`.
struct Matmul {
  const Tensor& a;
  const Tensor& b;
  const Tensor& bias;
  const Tensor& out;
};

/// Sets `packed` to the constant bf16 [k, n] or [groups, k, n] `weights` in the format that this
/// back end multiplies by fastest.
struct PackWeights {
  const Tensor& weights;
  /// Whether a run may use each weight only a few times, so that memory is its limit.
  bool read_once;
  Tensor& packed;
};

/// A k by n matrix of integers of 4 or 8 bits, with a scale and a zero point for each `block` of a
/// column. Operands lie in strips of columns, the last padded with zeros.
struct Quantization {
  static constexpr std::int64_t strip_columns = 64;
  /// What `Quantize` makes.
  static constexpr std::int64_t block_of_4_bits = 32;
  static constexpr std::int64_t block_of_8_bits = 64;

  std::int64_t k;
  std::int64_t n;
  int bits;
  std::int64_t block;
  /// For a draft, whose 4-bit weights `Quantize` has made: the product may be approximate.
  bool rough = false;
};

/// Each block is an FMA chain of a * (weight - zero), which one more FMA scales and adds to a total
/// that starts at +0. The tensors are contiguous:
///   a        bf16, f16 or f32 [rows, whole blocks]
///   weights  u8 [strips, words, strip_columns, 4], with a word's first weight in its low bits
///   scales   [strips, blocks, strip_columns]
///   zeros    Like the scales, or u8 with as many blocks to a byte as fit. 2^(bits - 1) if absent.
struct QuantizedMatmul {
  const Tensor& a;
  const Tensor& weights;
  const Tensor& scales;
  const Tensor& zeros;
  const Tensor& bias;
  const Tensor& out;
  const Quantization& how;
};

/// Linear attention, on contiguous f32 [batch, steps, heads, size] tensors. For each step in turn:
///   state = state * gates                    One gate, or one for each row.
///   update = beta * (values - keys @ state)  Or just the values, without `beta`.
///   state = state + outer(keys, update)
///   out = queries @ state                    Several query heads may share a head of the state.
/// `state` is [batch, heads, key size, value size]. Each product is one FMA chain.
struct DeltaRule {
  const Tensor& queries;
  const Tensor& keys;
  const Tensor& values;
  const Tensor& gates;
  const Tensor& beta;
  const Tensor& state;
  const Tensor& out;
};

/// A window that slides over the spatial axes. Each list has one entry per axis.
struct Window {
  Dims size;
  Dims strides;
  Dims dilations;
  Dims pads_before;
  Dims pads_after;
};

/// How many elements of `axis` lie between the window's first tap and its last, inclusive.
inline std::int64_t span_of(const Window& window, int axis) {
  return (window.size[axis] - 1) * window.dilations[axis] + 1;
}

/// Whether each pixel of the result comes from the same pixel of the input alone.
inline bool is_pointwise(const Window& window) {
  const Dims ones = Dims::filled(window.size.size(), 1);
  const Dims zeros = Dims::filled(ones.size(), 0);
  return window.size == ones && window.strides == ones && window.pads_before == zeros &&
         window.pads_after == zeros;
}

/// Convolution of contiguous [batch, spatial..., channels] tensors. `filter` is
/// [groups, window positions * input channels of a group, output channels of a group], and
/// otherwise like the `b` of Matmul. Padding counts as zeros.
struct Conv {
  const Tensor& in;
  const Tensor& filter;
  const Tensor& bias;
  const Tensor& out;
  const Window& window;
};

/// The sum or maximum of each window, in row-major order and without the padding, on contiguous
/// [batch, spatial..., channels] tensors. `in` has an arithmetic type.
struct Pool {
  Op op;
  const Tensor& in;
  const Tensor& out;
  const Window& window;
};

}  // namespace primitive
}  // namespace anybf16
