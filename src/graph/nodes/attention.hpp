// Attention and the rotary embedding. Queries, keys and values are [batch, heads, sequence, size],
// or [batch, sequence, heads * size] where the node knows the number of heads.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "graph/call.hpp"
#include "graph/inference.hpp"
#include "graph/nodes/epilogue.hpp"
#include "ops/attention.hpp"

namespace anybf16::graph {

/// (queries, keys, values, mask, past keys, past values, key counts) to the result, all the keys,
/// all the values, and the scores. It rounds once.
struct Attention {
  static constexpr std::string_view kind = "attention";
  /// Two more inputs, on a device. If given, the queries and keys go through a SpelledRotate first.
  static constexpr std::size_t cosines = 7;
  static constexpr std::size_t sines = 8;

  std::optional<double> scale = {};
  double softcap = 0;
  bool causal = false;
  std::int64_t query_heads = 0;
  std::int64_t key_heads = 0;
  std::optional<ops::ScoreStage> wanted_scores = {};
  /// How many keys a causal query sees, with its own. Zero for all.
  std::int64_t window = 0;
  /// Whether the queries belong to the last keys. Otherwise, to the first after the past ones.
  bool queries_are_last = false;
  /// In a run on texts, the keys that it adds to. With no keys of its own, it only reads them.
  std::size_t slot = 0;

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
  std::string attributes() const;
};

/// (x, cosines, sines, positions). It rounds once.
struct Rotate {
  static constexpr std::string_view kind = "rotate";

  std::int64_t heads = 0;
  std::int64_t rotated = 0;  ///< How many elements of each head. Zero for all.
  bool interleaved = false;

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
};

/// (queries, transposed keys, values), and then the operands of `adjust`. See ops/spelled.hpp.
struct SpelledAttention {
  static constexpr std::string_view kind = "spelled_attention";

  Epilogue adjust;
  bool zero_nans;
  DType weights_type;

  Tensor run(const Call& in) const;
  std::string attributes() const;
};

/// (x, cosines, sines). See ops/spelled.hpp.
struct SpelledRotate {
  static constexpr std::string_view kind = "spelled_rotate";

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
};

}  // namespace anybf16::graph
