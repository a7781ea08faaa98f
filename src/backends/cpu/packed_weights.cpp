#include "backends/cpu/packed_weights.hpp"

#include <algorithm>
#include <memory>

#include "backends/cpu/threads.hpp"
#include "core/host_memory.hpp"
#include "core/shapes.hpp"

namespace anybf16::cpu {

namespace {

constexpr std::int64_t panels_per_strip = column_multiple / panel_columns;

/// Matrices that are too small for huge pages of their own share a slab of them, to spare the TLB.
Tensor allocate_words(std::int64_t count) {
  constexpr std::int64_t slab_words = 4 << 20;
  if (count < slab_words / 256 || count > slab_words / 4) return Tensor::empty(DType::u32, {count});
  thread_local std::weak_ptr<HostBuffer> current;
  thread_local std::int64_t used = 0;
  std::shared_ptr<HostBuffer> slab = current.lock();
  if (!slab || used + count > slab_words) {
    current = slab = std::make_shared<HostBuffer>(slab_words * 4);
    used = 0;
  }
  used += count;
  return Tensor(slab, DType::u32, {slab_words}).slice(0, used - count, count);
}

}  // namespace

PackedWeights::PackedWeights(const Tensor& weights)
    : strips_(ceil_div(weights.shape(2), column_multiple)),
      stride_(panel_stride(ceil_div(weights.shape(1), 2))),
      words_(allocate_words(element_count({weights.shape(0), strips_, panels_per_strip, stride_}))),
      least_exponents_(weights.shape(0) * strips_) {
  packed_ = true;
  const auto body = [&](std::int64_t strip, std::int64_t end) {
    for (; strip < end; ++strip) {
      const std::int64_t matrix = strip / strips_;
      const std::int64_t column = strip % strips_ * column_multiple;
      const Block block{weights.at(0, matrix).at(1, column).data(), weights.shape(1),
                        std::min(column_multiple, weights.shape(2) - column), weights.stride(1),
                        weights.shape(2) == 1 ? 1 : weights.stride(2)};
      least_exponents_[strip] = tile_kernels().pack_pairs(block, panels(matrix, 0, column));
    }
  };
  parallel_for(std::ssize(least_exponents_), static_cast<double>(weights.size()), body);
}

Panels PackedWeights::panels(std::int64_t matrix, std::int64_t k, std::int64_t column) const {
  const std::int64_t panel = matrix * strips_ * panels_per_strip + column / panel_columns;
  return {words_.data<std::uint32_t>() + panel * stride_ + k / 2 * panel_columns, stride_};
}

void PackedWeights::unpack_column(std::int64_t column, std::int64_t k, std::uint16_t* to) const {
  const std::uint32_t* words = panels(0, 0, column).words + column % panel_columns;
  for (std::int64_t i = 0; i < k; ++i)
    to[i] = static_cast<std::uint16_t>(words[i / 2 * panel_columns] >> (i % 2 == 0 ? 16 : 0));
}

int PackedWeights::least_exponent(std::int64_t matrix, std::int64_t column,
                                  std::int64_t columns) const {
  const auto first = least_exponents_.begin() + matrix * strips_ + column / column_multiple;
  return *std::min_element(first, first + ceil_div(columns, column_multiple));
}

}  // namespace anybf16::cpu
