// Attention, a tile of queries at a time. The tile's whole rows of scores stay in cache, so the
// softmax is the ordinary one, and the bits are those of the separate primitives.
#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/product/tile_kernels.hpp"
#include "backends/cpu/reduce/softmax.hpp"
#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "backends/cpu/sequence/score_mask.hpp"
#include "core/element.hpp"
#include "core/shapes.hpp"

namespace anybf16::cpu {
namespace {

using primitive::Attention;

/// Keys and values are packed in chunks of this many.
constexpr std::int64_t chunk = contraction_block;

std::byte* row_of(const Tensor& x, std::int64_t item, std::int64_t head, std::int64_t position) {
  const Dims& strides = x.strides();
  return x.data() +
         (item * strides[0] + head * strides[1] + position * strides[2]) * size_of(x.dtype());
}

/// The work on one key head. Its rows are the queries in order, each with all the heads that share
/// the keys.
class Head {
 public:
  /// With `keeps`, each chunk is packed once. Without, all share one place in the L1 cache.
  Head(const Attention& work, bool dot, bool keeps, const ScoreMask& mask)
      : work_(work),
        mask_(mask),
        kernels_(tile_kernels()),
        dot_(dot),
        keeps_(keeps),
        group_(work.queries.shape(1) / work.keys.shape(1)),
        key_count_(work.keys.shape(2)),
        size_(work.keys.shape(3)),
        value_columns_(round_up(work.values.shape(3), column_multiple)),
        score_stride_(round_up(key_count_, column_multiple) + panel_columns),
        key_words_(chunk / panel_columns * panel_stride(ceil_div(size_, 2))),
        value_words_(value_columns_ / panel_columns * panel_stride(chunk / 2)),
        scratch_{(keeps ? ceil_div(key_count_, chunk) : 1) * (key_words_ + value_words_) * 4,
                 left_bytes(std::max(size_, chunk)),
                 kernels_.tile_rows * score_stride_ * 4,
                 kernels_.tile_rows * value_columns_ * 4,
                 key_count_ * 4,
                 ceil_div(key_count_, chunk) * 4} {}

  void run(std::int64_t item, std::int64_t head, std::int64_t first_row, std::int64_t end_row) {
    if (std::pair(item, head) != std::pair(item_, head_) || !keeps_)
      packed_keys_ = packed_values_ = 0;
    item_ = item;
    head_ = head;
    for (std::int64_t row = first_row; row < end_row; row += kernels_.tile_rows) {
      const auto rows = static_cast<int>(std::min<std::int64_t>(kernels_.tile_rows, end_row - row));
      const std::int64_t seen = std::max<std::int64_t>(keys_seen_by(row + rows - 1), 1);
      first_key_ =
          work_.window > 0 ? primitive::first_summed_key(keys_seen_by(row) - 1, work_.window) : 0;
      score(row, rows, seen);
      for (int r = 0; r < rows; ++r) mask(row + r, scores(r), seen);
      weigh(row, rows, seen);
      sum_values(row, rows, seen);
    }
  }

 private:
  enum Region {
    panels_region,
    left_region,
    scores_region,
    sums_region,
    mask_region,
    exponents_region
  };

  float* scores(int r) const { return scratch_.region<float>(scores_region) + r * score_stride_; }
  std::byte* by_query(const Tensor& x, std::int64_t row) const {
    return row_of(x, item_, head_ * group_ + row % group_, row / group_);
  }
  std::int64_t keys_seen_by(std::int64_t row) const {
    if (!work_.causal_offset) return key_count_;
    return std::clamp<std::int64_t>(row / group_ + *work_.causal_offset + 1, 0, key_count_);
  }
  std::uint32_t* panels_of(std::int64_t first_key) const {
    return scratch_.region<std::uint32_t>(panels_region) +
           (keeps_ ? first_key / chunk : 0) * (key_words_ + value_words_);
  }

  void score(std::int64_t row, int rows, std::int64_t seen) {
    const std::byte* queries[max_tile_rows];
    for (int r = 0; r < rows; ++r) queries[r] = by_query(work_.queries, row + r);
    auto* left = scratch_.region<std::uint32_t>(left_region);
    TileMultiply multiply = nullptr;
    int exponent = 0;
    for (std::int64_t first = first_key_; first < seen; first += chunk) {
      const Panels panels{panels_of(first), panel_stride(ceil_div(size_, 2))};
      int& least = scratch_.region<int>(exponents_region)[first / chunk];
      if (first >= packed_keys_) {
        least = kernels_.pack_pairs({row_of(work_.keys, item_, head_, first), size_,
                                     std::min(chunk, key_count_ - first), 1, work_.keys.stride(2)},
                                    panels);
        packed_keys_ = first + chunk;
      }
      if (multiply == nullptr || least < exponent) {
        exponent = least;
        multiply = pack_left({.starts = queries, .count = rows, .k = size_, .dtype = DType::bf16},
                             {.least_exponent = least, .may_use_dot = dot_}, left);
      }
      multiply({.left = left,
                .right = panels,
                .rows = rows,
                .columns = round_up(std::min(chunk, seen - first), column_multiple),
                .k = size_,
                .sums = scores(0) + first,
                .sums_stride = score_stride_,
                .fresh = true});
    }
  }

  void mask(std::int64_t row, float* row_scores, std::int64_t seen) {
    const std::int64_t end = keys_seen_by(row);
    ScoreRow scores{row_scores + first_key_, end - first_key_};
    if (const Tensor& mask = work_.mask) {
      const std::byte* from = by_query(mask, row) + first_key_ * size_of(mask.dtype());
      if (mask.dtype() == DType::boolean) {
        scores.visible = reinterpret_cast<const std::uint8_t*>(from);
      } else {
        load_accumulators(from, mask.dtype(), scratch_.region(mask_region), scores.length);
        scores.addends = scratch_.region<float>(mask_region);
      }
    }
    mask_.apply(scores, seen - first_key_);
  }

  void weigh(std::int64_t row, int rows, std::int64_t seen) {
    float log_sums[max_tile_rows];
    const bool wanted = work_.log_sums != nullptr;
    weigh_scores({scores(0) + first_key_, seen - first_key_, score_stride_, rows,
                  wanted ? log_sums : nullptr});
    for (int r = 0; r < rows && wanted; ++r)
      *reinterpret_cast<float*>(by_query(*work_.log_sums, row + r)) = log_sums[r];
  }

  void sum_values(std::int64_t row, int rows, std::int64_t seen) {
    auto* left = scratch_.region<std::uint32_t>(left_region);
    auto* sums = scratch_.region<float>(sums_region);
    const std::int64_t columns = work_.values.shape(3);
    for (std::int64_t first = first_key_; first < seen; first += chunk) {
      const Panels panels{panels_of(first) + key_words_, panel_stride(chunk / 2)};
      const std::int64_t available = std::min(chunk, key_count_ - first);
      if (first >= packed_values_) {
        kernels_.pack_pairs({row_of(work_.values, item_, head_, first), available, columns,
                             work_.values.stride(2), 1},
                            panels);
        packed_values_ = first + chunk;
      }
      const std::byte* weights[max_tile_rows];
      for (int r = 0; r < rows; ++r) weights[r] = reinterpret_cast<std::byte*>(scores(r) + first);
      const std::int64_t terms = std::min(chunk, seen - first);
      const TileMultiply multiply =
          pack_left({.starts = weights, .count = rows, .k = terms, .dtype = DType::f32},
                    {.least_exponent = 0, .may_use_dot = false}, left);
      multiply({.left = left,
                .right = panels,
                .rows = rows,
                .columns = value_columns_,
                .k = terms,
                .sums = sums,
                .sums_stride = value_columns_,
                .fresh = first == first_key_});
    }
    for (int r = 0; r < rows; ++r) {
      kernels_.finish({.sums = sums + r * value_columns_,
                       .sums_stride = 0,
                       .bias = nullptr,
                       .out = by_query(work_.out, row + r),
                       .out_stride = 0,
                       .dtype = DType::bf16,
                       .rows = 1,
                       .columns = columns});
    }
  }

  const Attention& work_;
  const ScoreMask& mask_;
  const TileKernels& kernels_;
  const bool dot_;
  const bool keeps_;
  const std::int64_t group_;
  const std::int64_t key_count_;
  const std::int64_t size_;
  const std::int64_t value_columns_;
  const std::int64_t score_stride_;
  const std::int64_t key_words_;  // Of one chunk, as is the next.
  const std::int64_t value_words_;
  const Scratch scratch_;
  std::int64_t first_key_ = 0;  // Of the tile in hand. The scores before it are not set.
  std::int64_t item_ = -1;
  std::int64_t head_ = -1;
  std::int64_t packed_keys_ = 0;
  std::int64_t packed_values_ = 0;
};

template <bool dot>
void attend(const Attention& work) {
  const std::int64_t key_heads = work.keys.shape(1);
  const std::int64_t heads = work.keys.shape(0) * key_heads;
  const std::int64_t rows = work.queries.shape(1) / key_heads * work.queries.shape(2);
  const double cycles = static_cast<double>(heads) * (rows + 16) * (work.keys.shape(2) + 16) *
                        (work.keys.shape(3) + work.values.shape(3) + 64) / 32;
  const std::int64_t tile_rows = tile_kernels().tile_rows;
  const std::int64_t block = 4 * tile_rows;
  const std::int64_t blocks = ceil_div(rows, block);
  const ScoreMask mask(work.scale, work.softcap, work.window, heads * rows * work.keys.shape(2));
  parallel_for(heads * blocks, cycles, [&](std::int64_t task, std::int64_t end) {
    Head head(work, dot, rows > tile_rows, mask);
    for (; task < end; ++task) {
      const std::int64_t row = task % blocks * block;
      head.run(task / blocks / key_heads, task / blocks % key_heads, row,
               std::min(rows, row + block));
    }
  });
}

/// Zero times an infinity is NaN. So only for finite values does it not matter how many of the
/// hidden keys a tile skips.
bool hidden_values_are_finite(const Attention& work) {
  const Tensor& values = work.values;
  const std::int64_t first =
      std::max<std::int64_t>(work.causal_offset.value_or(INT64_MAX - 1) + 1, 0);
  std::uint16_t greatest = 0;
  for (std::int64_t head = 0; head < values.shape(0) * values.shape(1); ++head) {
    for (std::int64_t key = first; key < values.shape(2); ++key) {
      const std::byte* row = row_of(values, head / values.shape(1), head % values.shape(1), key);
      for (const std::uint16_t bits :
           std::span(reinterpret_cast<const std::uint16_t*>(row), values.shape(3)))
        greatest = std::max<std::uint16_t>(greatest, bits & 0x7fff);
    }
  }
  return greatest < 0x7f80;
}

bool suits(const Attention& work) {
  const auto is_plain = [](const Tensor* x) {
    return x->dtype() == DType::bf16 && x->size() > 0 && x->stride(3) == 1;
  };
  const Tensor& mask = work.mask;
  const bool mask_suits =
      !mask || (mask.stride(3) == 1 &&
                (mask.dtype() == DType::boolean || accumulator_type(mask.dtype()) == DType::f32));
  return std::ranges::all_of(std::array{&work.queries, &work.keys, &work.values}, is_plain) &&
         work.keys.stride(2) != 1 && mask_suits && hidden_values_are_finite(work);
}

}  // namespace

void add_attention_kernels(Backend& backend) {
  constexpr std::string_view reason = "a tile's rows of scores never leave the cache";
  backend.add<Attention>(
      {"attention.tiled.dot", reason, attend<true>, 1, suits, &Aspects::native_bf16_dot});
  backend.add<Attention>({"attention.tiled.fma", reason, attend<false>, 0, suits});
}

}  // namespace anybf16::cpu
