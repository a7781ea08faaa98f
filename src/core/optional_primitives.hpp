// The primitives for which a back end needs no kernel. Where it has none, or none that accepts the
// operands, src/ops gets the same bits from those in primitives.hpp, or from the CPU.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>

#include "core/primitives.hpp"

namespace anybf16::primitive {

/// Elementwise work on a result that is still in cache. Input 0 of the program is that result,
/// rounded to the input's type. `operands` are its other inputs.
struct Epilogue {
  const Program& program;
  std::span<const Tensor> operands;
};

/// A product or a Norm in f32 whose contiguous `out` gets the epilogue's result. Each operand is
/// [rows of `out`, its last axis], and along that last axis is contiguous or broadcast.
template <class Primitive>
struct Fused {
  const Primitive& work;
  const Epilogue& epilogue;
};

/// out = softmax(adjust(queries @ keys)) @ values, as exporters spell attention: each step rounds
/// its result. The tensors are bf16 [batch, heads, rows, columns], laid out as for Matmul. The
/// operands of `adjust` have the shape of the scores, and it gives bf16 or f32.
struct SpelledAttention {
  const Tensor& queries;
  const Tensor& keys;
  const Tensor& values;
  const Epilogue* adjust;  ///< Null for none.
  bool zero_nans;          ///< Whether zero takes the place of a NaN that the softmax gives.
  const Tensor& out;
};

/// out = in * cosines + concat(-second half, first half) * sines, as exporters spell the rotary
/// embedding: each product is rounded. All are bf16 of one shape, and contiguous along the last
/// axis.
struct SpelledRotate {
  const Tensor& in;
  const Tensor& cosines;
  const Tensor& sines;
  const Tensor& out;
};

/// out[o, i] = the FMA chain over t of in[o, rows[i, t]] * weights[i, t]. `in` is [outer, length,
/// inner] in bf16 or f32, `rows` is i64 and in range, and the rest are f32. All are contiguous.
struct MixRows {
  const Tensor& in;
  const Tensor& rows;
  const Tensor& weights;
  const Tensor& out;
};

/// The plain Softmax along axis 1 of contiguous bf16 or f32 [outer, length, inner] tensors.
struct ColumnSoftmax {
  const Tensor& in;
  const Tensor& out;
};

/// Reduce of all the elements of a matrix whose columns are contiguous, in row-major order.
struct ReduceTransposed {
  Op op;
  const Tensor& in;
  const Tensor& out;
};

/// Row i of the contiguous `out` is column `indices[i]` of the packed `matrix`. The indices are
/// contiguous i64, and count from the end if they are negative.
struct GatherColumns {
  const Tensor& matrix;
  const Tensor& indices;
  const Tensor& out;
};

/// Sets the operands of a QuantizedMatmul to stand for the finite bf16 [k, n] `matrix`, which may
/// be packed, with bf16 scales and u8 zero points. Each block gets those with the least squared
/// error, in which row i counts `importance[i]` times. That is contiguous f32, for whole blocks.
struct Quantize {
  const Tensor& matrix;
  const Tensor& importance;
  const Tensor& weights;
  const Tensor& scales;
  const Tensor& zeros;
  const Quantization& how;
};

/// The exact product of i16 operands, in the i32 [rows, columns] `out`, whose rows are contiguous.
struct IntegerMatmul {
  static constexpr std::int64_t panel_columns = 16;

  /// Its first `row_axes` axes count the rows, and the others the terms. The last is contiguous,
  /// and has an even extent.
  const Tensor& left;
  int row_axes;
  const Tensor& right;  ///< Contiguous [panels, pairs of terms, panel_columns, 2].
  const Tensor& out;
};

/// What `first_summed_key` is a multiple of.
constexpr std::int64_t summed_keys_unit(std::int64_t window) {
  return window <= reduction_block / 2 ? contraction_block : reduction_block;
}

/// Where the sums of attention start for the query that is key `position` and sees the last
/// `window` keys. Dropping the keys before that moves no term to another chain or partial sum, so a
/// cache may do so. The softmax of a short window is one run.
constexpr std::int64_t first_summed_key(std::int64_t position, std::int64_t window) {
  const std::int64_t unit = summed_keys_unit(window);
  return std::max<std::int64_t>(position + 1 - window, 0) / unit * unit;
}

/// Squeezes `score` into (-cap, cap).
inline Expr soft_capped(Expr score, double cap) { return tanh(score / cap) * cap; }

/// out = softmax(queries @ keys' * scale + mask) @ values, with the bits of Matmul, Elementwise and
/// Softmax in f32. The tensors are [batch, heads, sequence, size], and several query heads may
/// share a key head.
struct Attention {
  const Tensor& queries;
  const Tensor& keys;
  const Tensor& values;
  const Tensor& mask;  ///< Optional. Booleans, or numbers to add, with the shape of the scores.
  const Tensor& out;
  double scale;
  std::optional<std::int64_t> causal_offset;  ///< Query i sees only the keys up to i + this.
  /// If set, gets the logarithm of each softmax's divisor, in f32 [batch, heads, sequence, 1].
  const Tensor* log_sums = nullptr;
  double softcap = 0;       ///< Of the scaled scores. Zero for none.
  std::int64_t window = 0;  ///< How many keys a causal query sees, with its own. Zero for all.
};

/// The bf16 keys and values of `tokens` tokens. Both are in strips, which attention reads in the
/// order of their addresses, and multiplies by as they lie.
struct KeyBlock {
  static constexpr std::int64_t tokens = contraction_block;
  static constexpr std::int64_t strip_columns = 32;

  Tensor keys;    ///< [heads, strips of tokens, head size, strip_columns]
  Tensor values;  ///< [heads, strips of the head, tokens, strip_columns]
  /// A device has no tensors here, but the number of one of its KeyPages.
  std::int64_t page = 0;
};

/// The last `count` tokens of a text of `length`. Blocks that no window reaches may be null.
struct CachedText {
  std::span<const std::shared_ptr<KeyBlock>> blocks;
  std::int64_t length;
  std::int64_t count;
};

/// Causal Attention, with the same bits, for several texts whose keys are in blocks. `queries` and
/// `out` are bf16 [heads, the texts' tokens in turn, size], and contiguous along the last axis.
struct CachedAttention {
  const Tensor& queries;
  std::span<const CachedText> texts;
  const Tensor& out;
  double scale;
  double softcap;
  std::int64_t window;
};

/// One layer's bf16 keys and values on a device, in a page for each KeyBlock, and where the rows of
/// a step belong. A kernel reads all that changes from step to step here, so a step can be
/// replayed. A head's size is rounded up to a multiple of `run`, and all tensors are contiguous.
struct KeyPages {
  /// The terms of a sum that lie together, for one load.
  static constexpr std::int64_t run = 8;

  Tensor keys;       ///< [pages, heads, size / run, tokens of a block, run]
  Tensor values;     ///< [pages, heads, tokens of a block / run, size, run]
  Tensor table;      ///< i64 [texts, blocks]: the page of each block that a row can reach.
  Tensor texts;      ///< i64 [rows]: the text of each row.
  Tensor positions;  ///< i64 [rows]: its place in that text.
};

/// Writes the rows' keys and values to their pages, and then does as CachedAttention. The tensors
/// are bf16 [heads, rows, size], and contiguous along the last axis.
struct PagedAttention {
  const Tensor& queries;
  const Tensor& keys;  ///< Optional, with the values: the pages may have them already.
  const Tensor& values;
  /// Optional, with the sines, and of one head. Queries and keys first go through a SpelledRotate.
  const Tensor& cosines;
  const Tensor& sines;
  const KeyPages& pages;
  const Tensor& out;  ///< Contiguous [rows, heads, size].
  double scale;
  double softcap;
  std::int64_t window;
};

/// The rotary embedding of bf16 or f32 [batch, heads, sequence, size], by f32 angles that are
/// broadcast to [batch, heads, sequence, pairs]. A pair (a, b) becomes (a cos - b sin, a sin + b
/// cos), with each product rounded to f32. Elements past the pairs are copied. The last axes are
/// contiguous.
struct Rotate {
  const Tensor& in;
  const Tensor& cosines;
  const Tensor& sines;
  const Tensor& out;
  bool interleaved;  ///< A pair is two neighbours, and not an element of each half.
};

/// The i32 number of the first tap of each window that holds its maximum or a NaN, or else -1, for
/// the `in` and the `out` of a Pool.
struct FindMaxima {
  const Tensor& in;
  const Tensor& maxima;
  const Tensor& taps;
  const Window& window;
};

}  // namespace anybf16::primitive
