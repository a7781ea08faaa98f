// The register tiles of a product with weights of 4 or 8 bits.
//
// A weight less an integer zero point is exact in bf16. So many rows take it from panels of pairs,
// as they take any other weight, and only the end of each chain differs: it is scaled.
#pragma once

#include <cstdint>

#include "backends/cpu/product/tile_kernels.hpp"

namespace anybf16::cpu {

inline constexpr std::int64_t strip_columns = primitive::Quantization::strip_columns;

/// Some whole blocks of one strip of a product's weights.
struct QuantizedStrip {
  const primitive::QuantizedMatmul& work;
  std::int64_t index;
  std::int64_t first_term;
  std::int64_t terms;
};

/// The f32 scales of some strips, as [strip][block][`strip_columns`].
struct BlockScales {
  const float* values;
  std::int64_t block;  ///< Its terms.
};

struct QuantizedKernels {
  /// The most rows for which `multiply` reads the weights only once.
  int rows;
  /// Like `multiply_pairs`, on the strip's columns, which start at `column` of the sums.
  void (*multiply)(const TileProduct& tile, const QuantizedStrip& right, std::int64_t column);
  /// Writes the weights less their zero points as pairs, and the scales as f32.
  void (*decode)(const QuantizedStrip& from, Panels to, float* scales);
  /// `multiply_pairs` and `dot_pairs` on those.
  void (*multiply_decoded)(const TileProduct& tile, const BlockScales& scales);
  void (*dot_decoded)(const TileProduct& tile, const BlockScales& scales);
};

const QuantizedKernels& quantized_kernels();

/// For a `rough` product: the whole tile, whose first strip is `right`.
void multiply_roughly(const TileProduct& tile, const QuantizedStrip& right);

/// Whether `decode` takes these weights.
inline bool can_decode(const primitive::QuantizedMatmul& work) {
  return (!work.zeros || work.zeros.dtype() == DType::u8) && work.how.block <= contraction_block;
}

}  // namespace anybf16::cpu
