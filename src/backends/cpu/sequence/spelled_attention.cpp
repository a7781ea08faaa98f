// Attention as exporters spell it, a tile of queries at a time. The tile's whole rows of scores
// stay in cache, and go through the kernels that the separate nodes would use.
#include <algorithm>
#include <array>
#include <optional>

#include "backends/cpu/elementwise/epilogue.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/product/tile_kernels.hpp"
#include "backends/cpu/reduce/softmax.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/shapes.hpp"

namespace anybf16::cpu {
namespace {

using primitive::SpelledAttention;

constexpr int bf16_size = size_of(DType::bf16);

/// Which head of which item of the batch.
struct HeadIndex {
  std::int64_t item = -1;
  std::int64_t head = -1;

  bool operator==(const HeadIndex&) const = default;
};

std::byte* row_of(const Tensor& x, HeadIndex at, std::int64_t row) {
  const Dims& strides = x.strides();
  return x.data() + (at.item * strides[0] + at.head * strides[1] + row * strides[2]) * bf16_size;
}

/// One head's keys or values in panels, and the product of a tile of rows by them.
class Factor {
 public:
  Factor(const Tensor& all, bool dot)
      : all_(all),
        dot_(dot),
        k_(all.shape(2)),
        n_(all.shape(3)),
        stride_(panel_stride(ceil_div(k_, 2))),
        sums_stride_(round_up(n_, panel_columns) + panel_columns),
        scratch_{round_up(n_, column_multiple) / panel_columns * stride_ * 4, left_bytes(k_),
                 tile_kernels().tile_rows * sums_stride_ * 4} {}

  void pack(HeadIndex at) {
    least_exponent_ = tile_kernels().pack_pairs({.data = row_of(all_, at, 0),
                                                 .k = k_,
                                                 .n = n_,
                                                 .k_stride = all_.stride(2),
                                                 .n_stride = n_ == 1 ? 1 : all_.stride(3)},
                                                panels());
  }

  /// Both planes are `rows` rows of bf16, and the strides between those count elements.
  void multiply(const std::byte* from, std::int64_t from_stride, int rows, std::byte* to,
                std::int64_t to_stride) const {
    const std::byte* starts[max_tile_rows];
    for (int r = 0; r < rows; ++r) starts[r] = from + r * from_stride * bf16_size;
    auto* left = scratch_.region<std::uint32_t>(left_region);
    auto* sums = scratch_.region<float>(sums_region);
    const TileMultiply kernel =
        pack_left({.starts = starts, .count = rows, .k = k_, .dtype = DType::bf16},
                  {.least_exponent = least_exponent_, .may_use_dot = dot_}, left);
    kernel({.left = left,
            .right = panels(),
            .rows = rows,
            .columns = round_up(n_, panel_columns),
            .k = k_,
            .sums = sums,
            .sums_stride = sums_stride_,
            .fresh = true});
    tile_kernels().finish({.sums = sums,
                           .sums_stride = sums_stride_,
                           .bias = nullptr,
                           .out = to,
                           .out_stride = to_stride,
                           .dtype = DType::bf16,
                           .rows = rows,
                           .columns = n_});
  }

 private:
  enum Region { panels_region, left_region, sums_region };

  Panels panels() const { return {scratch_.region<std::uint32_t>(panels_region), stride_}; }

  const Tensor& all_;
  const bool dot_;
  const std::int64_t k_;
  const std::int64_t n_;
  const std::int64_t stride_;
  const std::int64_t sums_stride_;
  const Scratch scratch_;
  int least_exponent_ = 0;
};

/// One thread's memory and work.
class TileAttention {
 public:
  TileAttention(const SpelledAttention& work, const Epilogue* adjust, bool dot)
      : work_(work),
        length_(work.keys.shape(3)),
        score_type_(adjust != nullptr ? work.adjust->program.dtype() : DType::bf16),
        keys_(work.keys, dot),
        values_(work.values, dot),
        scratch_{max_tile_rows * length_ * size_of(score_type_),
                 max_tile_rows * length_ * bf16_size} {
    if (adjust != nullptr) adjust_.emplace(*adjust, tile_kernels().tile_rows, length_);
  }

  void run(HeadIndex at, std::int64_t row, int rows) {
    if (std::exchange(packed_, at) != at) {
      keys_.pack(at);
      values_.pack(at);
    }
    std::byte* scores = scratch_.region(0);
    keys_.multiply(row_of(work_.queries, at, row), work_.queries.stride(2), rows,
                   adjust_ ? adjust_->input() : scores, length_);
    if (const int size = size_of(score_type_); adjust_) {
      adjust_->run(std::array{at.item, at.head, row, std::int64_t{0}}, rows, length_,
                   {scores, length_ * size, size});
    }
    auto* weights = scratch_.region<std::uint16_t>(1);
    weigh_rounded({.scores = scores,
                   .dtype = score_type_,
                   .weights = weights,
                   .length = length_,
                   .count = rows});
    for (int r = 0; r < rows && work_.zero_nans; ++r) zero_if_nan(weights + r * length_);
    values_.multiply(scratch_.region(1), length_, rows, row_of(work_.out, at, row),
                     work_.out.stride(2));
  }

 private:
  /// A NaN spreads through the softmax's sum, so a row of weights has no NaN or nothing else.
  void zero_if_nan(std::uint16_t* weights) const {
    constexpr std::uint16_t infinity = 0x7f80;
    if ((weights[0] & 0x7fff) > infinity) std::fill_n(weights, length_, 0);
  }

  const SpelledAttention& work_;
  const std::int64_t length_;
  const DType score_type_;
  Factor keys_;
  Factor values_;
  const Scratch scratch_;
  std::optional<EpilogueRunner> adjust_;
  HeadIndex packed_;
};

template <bool dot>
void attend(const SpelledAttention& work) {
  const std::int64_t heads = work.queries.shape(1);
  const std::int64_t rows = work.queries.shape(2);
  const std::int64_t all_heads = work.queries.shape(0) * heads;
  const std::int64_t scores = all_heads * rows * work.keys.shape(3);
  std::optional<Epilogue> adjust;
  if (work.adjust != nullptr) adjust.emplace(*work.adjust, scores);

  // The tiles are of equal height: one of a few rows would wait for its own FMAs.
  const std::int64_t tiles = ceil_div(rows, tile_kernels().tile_rows);
  const auto body = [&](std::int64_t task, std::int64_t end) {
    TileAttention attention(work, adjust ? &*adjust : nullptr, dot);
    for (; task < end; ++task) {
      const std::int64_t head = task / tiles;
      const std::int64_t first = task % tiles * rows / tiles;
      const std::int64_t last = (task % tiles + 1) * rows / tiles;
      attention.run({head / heads, head % heads}, first, static_cast<int>(last - first));
    }
  };
  const double cycles_per_score = 2 + (work.keys.shape(2) + work.values.shape(3)) / 32.0;
  parallel_for(all_heads * tiles, static_cast<double>(scores) * cycles_per_score, body);
}

/// A few queries do not pay for packing many keys.
bool is_worth_packing(const SpelledAttention& work) {
  constexpr std::int64_t few_keys = 64;
  return work.queries.shape(2) > max_unpacked_rows || work.keys.shape(3) <= few_keys;
}

}  // namespace

void add_spelled_attention_kernels(Backend& backend) {
  constexpr std::string_view reason = "a tile's rows of scores never leave the cache";
  backend.add<SpelledAttention>({"attention.spelled.dot", reason, attend<true>, 1, is_worth_packing,
                                 &Aspects::native_bf16_dot});
  backend.add<SpelledAttention>(
      {"attention.spelled.fma", reason, attend<false>, 0, is_worth_packing});
}

}  // namespace anybf16::cpu
