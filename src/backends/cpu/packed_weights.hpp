#pragma once

#include <cstdint>
#include <vector>

#include "anybf16/tensor.hpp"
#include "backends/cpu/tile_kernels.hpp"

namespace anybf16::cpu {

/// The words from one panel to the next, for `steps` steps. The spare line keeps the panels from
/// sharing cache sets.
constexpr std::int64_t panel_stride(std::int64_t steps) { return (steps + 1) * panel_columns; }

/// Constant bf16 matrices as panels of pairs: still 16 bits a weight.
class PackedWeights final : public Buffer {
 public:
  /// `weights` is [batch, k, n].
  explicit PackedWeights(const Tensor& weights);

  /// What `tensor` is packed in, or null.
  static const PackedWeights* of(const Tensor& tensor) {
    const Buffer* buffer = tensor.buffer();
    return buffer->packed() ? static_cast<const PackedWeights*>(buffer) : nullptr;
  }

  /// The panels of one matrix, from an even `k` and a multiple of `column_multiple` on.
  Panels panels(std::int64_t matrix, std::int64_t k, std::int64_t column) const;

  /// The `k` weights of one column of the first matrix.
  void unpack_column(std::int64_t column, std::int64_t k, std::uint16_t* to) const;

  int least_exponent(std::int64_t matrix, std::int64_t column, std::int64_t columns) const;

 private:
  std::int64_t strips_;  // Of `column_multiple` columns, in one matrix.
  std::int64_t stride_;
  Tensor words_;
  std::vector<int> least_exponents_;  // One for each strip.
};

}  // namespace anybf16::cpu
