#include "backends/cpu/product/packed_weights.hpp"

#include <algorithm>
#include <atomic>
#include <memory>
#include <numeric>
#include <span>

#include "anybf16/device.hpp"
#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/host_memory.hpp"
#include "core/shapes.hpp"

namespace anybf16::cpu {

namespace {

constexpr std::int64_t panels_per_strip = column_multiple / panel_columns;

/// Matrices that are too small for huge pages of their own share a slab of them, to spare the TLB.
/// Under a tight limit on memory they do not.
Tensor allocate_words(std::int64_t count) {
  constexpr std::int64_t slab_words = 4 << 20;
  if (count < slab_words / 256 || count > slab_words / 4 || get_memory_limit() < 1 << 30)
    return Tensor::empty(DType::u32, {count});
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

/// Some columns of a matrix, from `k` on. Past its last column there are none.
Block block_of(const Tensor& matrix, std::int64_t k, std::int64_t terms, std::int64_t column,
               std::int64_t columns) {
  const std::int64_t n_stride = matrix.shape(1) == 1 ? 1 : matrix.stride(1);
  return {matrix.data() + (k * matrix.stride(0) + column * n_stride) * size_of(matrix.dtype()),
          std::min(terms, matrix.shape(0) - k), std::min(columns, matrix.shape(1) - column),
          matrix.stride(0), n_stride};
}

/// A smaller matrix comes from a cache, or takes too little time to matter.
constexpr std::int64_t least_coded_weights = 1 << 16;
/// With more than one weight in this many to patch, the code is slower than the bytes it saves.
constexpr std::int64_t weights_per_patch = 256;

/// The commonest magnitudes in a sample of the matrix. Nothing, if those leave out too many.
std::optional<CodeTable> choose_table(const Tensor& matrix) {
  const Tensor lines = matrix.stride(1) == 1 ? matrix : matrix.move_axis(0, 1);
  constexpr std::int64_t runs = 251;
  const std::int64_t run = std::min<std::int64_t>(64, lines.shape(1));
  std::array<std::int64_t, 128> counts{};
  for (std::int64_t i = 0; i < runs; ++i) {
    const std::int64_t start = i * 97 % runs * (lines.shape(1) - run) / runs;
    const auto* line = lines.data<std::uint16_t>() + i * lines.shape(0) / runs * lines.stride(0);
    for (const std::uint16_t weight : std::span(line + start, run)) ++counts[weight >> 8 & 0x7f];
  }
  // Of magnitudes that the sample has missed, those beside a common one are the likeliest.
  const auto score = [&](int i) {
    return std::pair(counts[i], counts[std::max(i - 1, 0)] + counts[std::min(i + 1, 127)]);
  };
  std::array<std::uint8_t, 128> order;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::partial_sort(order, order.begin() + 8, std::greater(), score);
  CodeTable table;
  std::int64_t missed = runs * run;
  for (int i = 0; i < 8; ++i) {
    table[i] = order[i];
    table[i + 8] = order[i] | 0x80;
    missed -= counts[order[i]];
  }
  return missed * weights_per_patch <= runs * run ? std::optional(table) : std::nullopt;
}

}  // namespace

PackedWeights::PackedWeights(const Tensor& weights, bool may_code)
    : strips_(ceil_div(weights.shape(2), column_multiple)),
      step_terms_(weights.dtype() == DType::f32 ? 1 : 2),
      steps_(ceil_div(weights.shape(1), step_terms_)),
      least_exponents_(weights.shape(0) * strips_, 256) {
  const std::int64_t n = weights.shape(2);
  const bool worth_coding = step_terms_ == 2 && weights.shape(0) == 1 &&
                            weights.size() >= least_coded_weights && steps_ < Patch::max_steps &&
                            round_up(n, band_columns) * 7 <= n * 8;
  const bool coded = may_code && worth_coding && try_to_code(weights.at(0, 0));
  format_ = coded ? Format::coded_panels : Format::panels;
  if (!coded) pack_panels(weights);
}

void PackedWeights::pack_panels(const Tensor& weights) {
  words_ = allocate_words(
      element_count({weights.shape(0), strips_, panels_per_strip, panel_stride(steps_)}));
  const auto body = [&](std::int64_t strip, std::int64_t end) {
    for (; strip < end; ++strip) {
      const std::int64_t matrix = strip / strips_;
      const std::int64_t column = strip % strips_ * column_multiple;
      const Block block =
          block_of(weights.at(0, matrix), 0, weights.shape(1), column, column_multiple);
      if (step_terms_ == 1) {
        tile_kernels().pack_floats(block, panels(matrix, 0, column));
      } else {
        least_exponents_[strip] = tile_kernels().pack_pairs(block, panels(matrix, 0, column));
      }
    }
  };
  parallel_for(std::ssize(least_exponents_), static_cast<double>(weights.size()), body);
}

bool PackedWeights::try_to_code(const Tensor& matrix) {
  const std::optional<CodeTable> table = choose_table(matrix);
  if (!table) return false;
  table_ = *table;
  const std::int64_t bands = ceil_div(matrix.shape(1), band_columns);
  words_ = allocate_words(element_count({bands, steps_, step_bytes / 4}));
  std::vector<std::vector<Patch>> patches(bands);
  std::atomic<std::int64_t> allowed = matrix.size() / weights_per_patch;

  const auto code_band = [&](std::int64_t band) {
    constexpr std::int64_t chunk = 512;  // Steps.
    const Scratch scratch{band_columns / panel_columns * panel_stride(chunk) * 4};
    const Panels panels{scratch.region<std::uint32_t>(0), panel_stride(chunk)};
    for (std::int64_t step = 0; step < steps_; step += chunk) {
      const std::int64_t steps = std::min(chunk, steps_ - step);
      const Block block = block_of(matrix, 2 * step, 2 * steps, band * band_columns, band_columns);
      const int least = tile_kernels().pack_pairs(block, panels);
      for (std::int64_t strip = 2 * band; strip < std::min(2 * band + 2, strips_); ++strip)
        least_exponents_[strip] = std::min(least_exponents_[strip], least);
      // The results of the columns past the end are dropped, so any weight with a code will do.
      for (std::int64_t column = block.n; column < band_columns; ++column) {
        for (std::int64_t i = 0; i < steps; ++i) *panels.at(i, column) = table_[0] * 0x01000100u;
      }
      std::byte* to = words_.data() + (band * steps_ + step) * step_bytes;
      coded_kernels().encode(panels, step, steps, table_, to, patches[band]);
    }
    allowed -= std::ssize(patches[band]);
  };
  parallel_for(bands, static_cast<double>(matrix.size()), [&](std::int64_t band, std::int64_t end) {
    for (; band < end && allowed >= 0; ++band) code_band(band);
  });
  if (allowed < 0) {
    words_.reset();
    return false;
  }
  patches_.reserve(matrix.size() / weights_per_patch - allowed + bands);
  first_patches_.push_back(0);
  for (const std::vector<Patch>& of_band : patches) {
    patches_.append_range(of_band);
    patches_.push_back({0, 0, Patch::max_steps});
    first_patches_.push_back(std::ssize(patches_));
  }
  return true;
}

Panels PackedWeights::panels(std::int64_t matrix, std::int64_t k, std::int64_t column) const {
  const Panels all{words_.data<std::uint32_t>(), panel_stride(steps_)};
  return {all.at(k / step_terms_, matrix * strips_ * column_multiple + column), all.stride};
}

CodedPanels PackedWeights::band(std::int64_t k, std::int64_t column) const {
  const std::int64_t index = column / band_columns;
  const Patch* patch = &patches_[first_patches_[index]];
  if (k > 0) {
    patch = std::partition_point(patch, patches_.data() + first_patches_[index + 1],
                                 [&](Patch p) { return p.step < k / 2; });
  }
  return {&table_, words_.data() + (index * steps_ + k / 2) * step_bytes, k / 2, patch};
}

StridedBytes PackedWeights::memory_of(std::int64_t matrix, std::int64_t k, std::int64_t terms,
                                      std::int64_t column, std::int64_t columns) const {
  if (is_coded()) {
    return {band(k, column).bytes, ceil_div(columns, band_columns), terms / 2 * step_bytes,
            steps_ * step_bytes};
  }
  const Panels first = panels(matrix, k, column);
  return {reinterpret_cast<const std::byte*>(first.words), ceil_div(columns, panel_columns),
          terms * panel_columns * 4 / step_terms_, first.stride * 4};
}

void PackedWeights::copy_band(std::int64_t k, std::int64_t terms, std::int64_t column,
                              Panels to) const {
  const std::int64_t steps = ceil_div(terms, 2);
  if (is_coded()) return coded_kernels().decode(band(k, column), steps, to);
  const std::int64_t columns = std::min(band_columns, strips_ * column_multiple - column);
  for (std::int64_t j = 0; j < columns; j += panel_columns)
    std::copy_n(panels(0, k, column).at(0, j), steps * panel_columns, to.at(0, j));
}

void PackedWeights::unpack_column(std::int64_t column, std::int64_t k, std::uint16_t* to) const {
  constexpr std::int64_t chunk = 64;  // Steps.
  alignas(64) std::uint32_t decoded[chunk * band_columns];
  const std::int64_t first_column = column / band_columns * band_columns;
  for (std::int64_t first = 0; first < k; first += 2 * chunk) {
    const std::int64_t terms = std::min(2 * chunk, k - first);
    const Panels from =
        is_coded() ? Panels{decoded, chunk * panel_columns} : panels(0, first, first_column);
    if (is_coded()) copy_band(first, terms, first_column, from);
    for (std::int64_t i = 0; i < terms; ++i) {
      const std::uint32_t word = *from.at(i / 2, column - first_column);
      to[first + i] = static_cast<std::uint16_t>(word >> (i % 2 == 0 ? 16 : 0));
    }
  }
}

int PackedWeights::least_exponent(std::int64_t matrix, std::int64_t column,
                                  std::int64_t columns) const {
  const auto first = least_exponents_.begin() + matrix * strips_ + column / column_multiple;
  return *std::min_element(first, first + ceil_div(columns, column_multiple));
}

}  // namespace anybf16::cpu
