#pragma once

#include <cstdint>
#include <optional>

#include "anybf16/tensor.hpp"

namespace anybf16::ops {

/// The points at which attention's scores can be read out, in the order in which they arise.
enum class ScoreStage { scaled, capped, masked, normalized };

struct AttentionOptions {
  std::optional<double> scale;  ///< 1 / sqrt(head size) if not given.
  double softcap = 0;           ///< Zero for none.
  /// If given, query i sees only the keys up to i + causal_offset.
  std::optional<std::int64_t> causal_offset;
  /// How many keys a causal query sees, with its own. Zero for all. Not with `wanted_scores`.
  std::int64_t window = 0;
  /// Optional. Booleans that say which keys count, or numbers to add to the scores.
  Tensor mask;
  /// Optional. How many keys count in each item of the batch.
  Tensor key_counts;
  std::optional<ScoreStage> wanted_scores;
};

struct Attended {
  Tensor values;
  Tensor scores;  ///< If wanted.
};

/// [batch, heads, rows, n] times [batch, key heads, n, columns]. The heads that share a key head
/// become more rows of one product.
Tensor grouped_matmul(const Tensor& a, const Tensor& b, DType dtype);

/// On [batch, heads, sequence, head size] tensors; several query heads may share a key head. Works
/// in the accumulator type and rounds once. A query that may see no key gives zeros.
Attended attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                   const AttentionOptions& options);

/// Writes the values to `out`, whose rows are contiguous, and to the f32 [batch, heads, sequence]
/// `log_sums` the logarithm of each query's divisor, from which a gradient can be found. Returns
/// false if the device has no kernel that gives those for such operands.
bool try_attention_with_log_sums(const Tensor& queries, const Tensor& keys, const Tensor& values,
                                 const AttentionOptions& options, const Tensor& out,
                                 const Tensor& log_sums);

}  // namespace anybf16::ops
