#pragma once

#include <cstdint>
#include <vector>

#include "anybf16/tensor.hpp"
#include "backends/cpu/product/coded_kernels.hpp"
#include "backends/cpu/product/tile_kernels.hpp"

namespace anybf16::cpu {

/// Constant bf16 matrices, as panels of pairs or in the 12-bit code of those. Or f32 ones, as
/// panels.
class PackedWeights final : public Buffer {
 public:
  /// `weights` is [groups, k, n]. With `may_code`, one large matrix is coded if its values suit.
  PackedWeights(const Tensor& weights, bool may_code);

  /// What `tensor` is packed in, or null.
  static const PackedWeights* of(const Tensor& tensor) {
    return is_packed(tensor) ? static_cast<const PackedWeights*>(tensor.buffer()) : nullptr;
  }

  bool is_coded() const { return format_ == Format::coded_panels; }

  /// The panels of a matrix that is not coded, from an even `k` and a multiple of
  /// `column_multiple` on.
  Panels panels(std::int64_t matrix, std::int64_t k, std::int64_t column) const;

  /// The band of a coded matrix, from an even `k` and a multiple of `band_columns` on.
  CodedPanels band(std::int64_t k, std::int64_t column) const;

  /// The memory that holds a block of a matrix.
  StridedBytes memory_of(std::int64_t matrix, std::int64_t k, std::int64_t terms,
                         std::int64_t column, std::int64_t columns) const;

  /// Copies the panels of a band of the first matrix, from an even `k` on.
  void copy_band(std::int64_t k, std::int64_t terms, std::int64_t column, Panels to) const;

  /// The `k` weights of one column of the first matrix.
  void unpack_column(std::int64_t column, std::int64_t k, std::uint16_t* to) const;

  int least_exponent(std::int64_t matrix, std::int64_t column, std::int64_t columns) const;

 private:
  void pack_panels(const Tensor& weights);
  /// Returns false, and keeps nothing, if too many weights would need a patch.
  bool try_to_code(const Tensor& weights);

  std::int64_t strips_;  // Of `column_multiple` columns, in one matrix.
  std::int64_t step_terms_;
  std::int64_t steps_;
  Tensor words_;
  std::vector<int> least_exponents_;  // One for each strip.
  CodeTable table_{};
  std::vector<Patch> patches_;
  std::vector<std::int64_t> first_patches_;  // One for each band, and one past the last.
};

}  // namespace anybf16::cpu
