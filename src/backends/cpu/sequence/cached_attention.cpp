// Attention of the newest tokens of some texts to the keys and values in their blocks.
#include <algorithm>
#include <vector>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/product/tile_kernels.hpp"
#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "backends/cpu/sequence/score_mask.hpp"
#include "backends/cpu/sequence/strip_kernels.hpp"
#include "core/shapes.hpp"

namespace anybf16::cpu {
namespace {

using primitive::CachedAttention;
using primitive::CachedText;
using primitive::KeyBlock;

/// Some rows of one key head of one text. Its rows are the new tokens in order, each with all the
/// query heads that share the keys.
class QueryTile {
 public:
  /// `first_token` is the text's place in the queries.
  QueryTile(const CachedAttention& work, const CachedText& text, std::int64_t first_token,
            std::int64_t head, std::int64_t first_row, std::int64_t rows)
      : work_(work),
        text_(text),
        first_token_(first_token),
        head_(head),
        group_(work.queries.shape(0) / text.blocks.back()->keys.shape(0)),
        first_row_(first_row),
        rows_(static_cast<int>(rows)),
        first_key_(work.window > 0 ? primitive::first_summed_key(keys_seen_by(0) - 1, work.window)
                                   : 0),
        keys_(keys_seen_by(rows_ - 1) - first_key_) {}

  int rows() const { return rows_; }
  std::int64_t blocks() const { return ceil_div(keys_, KeyBlock::tokens); }
  std::int64_t score_count() const { return rows_ * score_stride(); }
  std::int64_t sum_count() const { return rows_ * sum_stride(); }
  double cycles() const { return (rows_ + 2.0) * (keys_ + 32) * (2 * sum_stride() + 48) / 16; }

  /// Sets the products of the queries with the keys of some blocks.
  void score(std::int64_t block, std::int64_t end, float* scores) const {
    const std::int64_t size = work_.queries.shape(2);
    const Scratch scratch{rows_ * size * 4};
    auto* const queries = scratch.region<float>(0);
    for (int r = 0; r < rows_; ++r)
      load_accumulators(row_in(work_.queries, r), DType::bf16, queries + r * size, size);
    for (; block < end; ++block) {
      const std::uint16_t* strips = of_head(block_at(block).keys);
      const std::int64_t first = block * KeyBlock::tokens;
      for (std::int64_t key = 0; key < std::min(KeyBlock::tokens, keys_ - first); key += strip) {
        for (std::int64_t i = 0; i < size; i += contraction_block) {
          strip_kernels().multiply({.left = queries + i,
                                    .left_stride = size,
                                    .rows = rows_,
                                    .right = strips + key * size + i * strip,
                                    .terms = std::min(contraction_block, size - i),
                                    .ends = nullptr,
                                    .sums = scores + first + key,
                                    .sums_stride = score_stride(),
                                    .fresh = i == 0});
        }
      }
    }
  }

  /// Turns the scores of some rows into weights.
  void weigh(const ScoreMask& mask, int first, int count, float* scores) const {
    for (int r = first; r < first + count; ++r)
      mask.apply({scores + r * score_stride(), keys_seen_by(r) - first_key_}, keys_);
    weigh_scores({scores + first * score_stride(), keys_, score_stride(), count, nullptr});
  }

  /// The weighted sums of one block's values replace `sums` if `fresh`, and are added otherwise.
  void sum(std::int64_t block, const float* weights, float* sums, bool fresh) const {
    const std::int64_t first = block * KeyBlock::tokens;
    std::int64_t ends[max_tile_rows] = {};
    for (int r = 0; r < rows_; ++r)
      ends[r] = std::clamp<std::int64_t>(keys_seen_by(r) - first_key_ - first, 0, KeyBlock::tokens);
    const std::uint16_t* strips = of_head(block_at(block).values);
    for (std::int64_t column = 0; column < sum_stride(); column += strip) {
      strip_kernels().multiply({.left = weights + first,
                                .left_stride = score_stride(),
                                .rows = rows_,
                                .right = strips + column * KeyBlock::tokens,
                                .terms = ends[0],
                                .ends = ends,
                                .sums = sums + column,
                                .sums_stride = sum_stride(),
                                .fresh = fresh});
    }
  }

  void finish(float* sums) const {
    for (int r = 0; r < rows_; ++r) {
      store_accumulators(sums + r * sum_stride(), nullptr, row_in(work_.out, r), DType::bf16,
                         work_.out.shape(2));
    }
  }

 private:
  static constexpr std::int64_t strip = KeyBlock::strip_columns;

  /// The spare line keeps the rows from sharing cache sets.
  std::int64_t score_stride() const { return round_up(keys_, strip) + 16; }
  std::int64_t sum_stride() const { return round_up(work_.out.shape(2), strip); }
  std::int64_t token_of(int r) const { return (first_row_ + r) / group_; }
  std::int64_t keys_seen_by(int r) const { return text_.length - text_.count + token_of(r) + 1; }

  std::byte* row_in(const Tensor& x, int r) const {
    const std::int64_t head = head_ * group_ + (first_row_ + r) % group_;
    return x.data() + (head * x.stride(0) + (first_token_ + token_of(r)) * x.stride(1)) * 2;
  }
  const KeyBlock& block_at(std::int64_t block) const {
    return *text_.blocks[first_key_ / KeyBlock::tokens + block];
  }
  const std::uint16_t* of_head(const Tensor& x) const {
    return x.data<std::uint16_t>() + head_ * x.stride(0);
  }

  const CachedAttention& work_;
  const CachedText& text_;
  std::int64_t first_token_;
  std::int64_t head_;
  std::int64_t group_;
  std::int64_t first_row_;
  int rows_;
  std::int64_t first_key_;  // Blocks and scores count from here.
  std::int64_t keys_;
};

std::vector<QueryTile> query_tiles(const CachedAttention& work) {
  std::vector<QueryTile> tiles;
  std::int64_t first_token = 0;
  for (const CachedText& text : work.texts) {
    const std::int64_t heads = text.blocks.back()->keys.shape(0);
    const std::int64_t rows = work.queries.shape(0) / heads * text.count;
    const std::int64_t count = ceil_div(rows, strip_kernels().rows);
    for (std::int64_t head = 0; head < heads; ++head) {
      for (std::int64_t i = 0; i < count; ++i) {
        const std::int64_t first = rows * i / count;
        tiles.emplace_back(work, text, first_token, head, first, rows * (i + 1) / count - first);
      }
    }
    first_token += text.count;
  }
  return tiles;
}

/// Each thread takes whole tiles, whose scores stay in its cache.
void share_tiles(std::span<const QueryTile> tiles, const ScoreMask& mask, double cycles) {
  parallel_for(std::ssize(tiles), cycles, [&](std::int64_t first, std::int64_t end) {
    for (const QueryTile& tile : tiles.subspan(first, end - first)) {
      const Scratch scratch{tile.score_count() * 4, tile.sum_count() * 4};
      auto* const scores = scratch.region<float>(0);
      auto* const sums = scratch.region<float>(1);
      tile.score(0, tile.blocks(), scores);
      tile.weigh(mask, 0, tile.rows(), scores);
      for (std::int64_t i = 0; i < tile.blocks(); ++i) tile.sum(i, scores, sums, i == 0);
      tile.finish(sums);
    }
  });
}

/// The threads share the blocks of each tile. A block is one chain of the promised order, so the
/// bits stay the same.
void share_keys(std::span<const QueryTile> tiles, const ScoreMask& mask, double cycles) {
  /// A row or a block of a tile, and where its scores and its sums start.
  struct Piece {
    const QueryTile* tile;
    int index;
    std::int64_t scores;
    std::int64_t sums;
  };
  std::vector<Piece> rows;
  std::vector<Piece> blocks;
  std::int64_t count = 0;
  for (const QueryTile& tile : tiles) {
    const std::int64_t scores = count;
    count += tile.score_count();
    for (int r = 0; r < tile.rows(); ++r) rows.push_back({&tile, r, scores, 0});
    for (int i = 0; i < tile.blocks(); ++i, count += tile.sum_count())
      blocks.push_back({&tile, i, scores, count});
  }
  const Scratch scratch{count * 4};
  auto* const memory = scratch.region<float>(0);
  const auto for_each = [&](const std::vector<Piece>& pieces, const auto& work) {
    parallel_for(std::ssize(pieces), cycles / 3, [&](std::int64_t i, std::int64_t end) {
      for (; i < end; ++i) work(*pieces[i].tile, pieces[i]);
    });
  };
  for_each(blocks, [&](const QueryTile& tile, const Piece& block) {
    tile.score(block.index, block.index + 1, memory + block.scores);
  });
  for_each(rows, [&](const QueryTile& tile, const Piece& row) {
    tile.weigh(mask, row.index, 1, memory + row.scores);
  });
  for_each(blocks, [&](const QueryTile& tile, const Piece& block) {
    tile.sum(block.index, memory + block.scores, memory + block.sums, true);
  });
  for (const auto& [tile, index, scores, sums] : blocks) {
    float* const totals = memory + sums - index * tile->sum_count();
    if (index > 0)
      std::transform(totals, totals + tile->sum_count(), memory + sums, totals, std::plus());
    if (index + 1 == tile->blocks()) tile->finish(totals);
  }
}

void attend_to_blocks(const CachedAttention& work) {
  const std::vector<QueryTile> tiles = query_tiles(work);
  double cycles = 0;
  std::int64_t scores = 0;
  for (const QueryTile& tile : tiles) {
    cycles += tile.cycles();
    scores += tile.score_count();
  }
  const ScoreMask mask(work.scale, work.softcap, work.window, scores);
  const QueryTile& longest = *std::ranges::max_element(tiles, {}, &QueryTile::cycles);
  const int threads = threads_for(cycles);
  // With fewer tiles than this for each thread, some threads would wait for the others.
  constexpr int enough_tiles = 4;
  const bool is_uneven = threads > 1 && longest.cycles() * threads * enough_tiles > cycles;
  (is_uneven && longest.blocks() > 1 ? share_keys : share_tiles)(tiles, mask, cycles);
}

}  // namespace

void add_cached_attention_kernels(Backend& backend) {
  backend.add<CachedAttention>(
      {"attention.blocks", "the keys and values are kept as it reads them", attend_to_blocks});
}

}  // namespace anybf16::cpu
