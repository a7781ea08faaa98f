#include "backends/cpu/product/coded_kernels.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/target.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/product/coded_kernels.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "backends/cpu/product/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<std::uint8_t> db;
using Bytes = hn::Vec<decltype(db)>;
constexpr int vector_bytes = hn::MaxLanes(db);

// Four vectors of words are stored as three: two of low bytes, and one that has the codes of the
// first of those in its low nibbles and of the second in its high ones.
constexpr int group_columns = 4 * width;
constexpr int groups = band_columns / group_columns;
constexpr int max_rows = std::clamp<int>(sum_registers / (4 * groups), 1, 4);

HWY_INLINE void decode_group(Bytes table, const std::byte* step, int group, Words (&words)[4]) {
  const auto* from = reinterpret_cast<const std::uint8_t*>(step) + group * 3 * vector_bytes;
  const Bytes codes = hn::Load(db, from + 2 * vector_bytes);
  HWY_UNROLL(2)
  for (int i = 0; i < 2; ++i) {
    const Bytes moved = hn::BitCast(db, hn::ShiftRightSame(hn::BitCast(dh, codes), 4 * i));
    const Bytes high = hn::TableLookupBytes(table, hn::And(moved, hn::Set(db, 15)));
    const Bytes low = hn::Load(db, from + i * vector_bytes);
    words[2 * i] = hn::BitCast(du, hn::InterleaveLower(db, low, high));
    words[2 * i + 1] = hn::BitCast(du, hn::InterleaveUpper(db, low, high));
  }
}

/// The reverse of the interleaving above.
HWY_INLINE void split_bytes(Words first, Words second, Bytes& low, Bytes& high) {
  const hn::ScalableTag<std::uint64_t> d;
  const Bytes order =
      hn::Dup128VecFromValues(db, 0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);
  const auto a = hn::BitCast(d, hn::TableLookupBytes(hn::BitCast(db, first), order));
  const auto b = hn::BitCast(d, hn::TableLookupBytes(hn::BitCast(db, second), order));
  low = hn::BitCast(db, hn::InterleaveLower(d, a, b));
  high = hn::BitCast(db, hn::InterleaveUpper(d, a, b));
}

/// Which half-word of the two vectors a lane of `split_bytes` comes from. Each block of 16 lanes
/// has 8 from the same block of each vector. With two blocks to a vector:
///
///   lane        0 ... 7    8 ... 15   16 ... 23   24 ... 31
///   half-word   0 ... 7   16 ... 23    8 ... 15   24 ... 31
///   vector       first      second      first       second
constexpr int half_of_lane(int lane) {
  constexpr int halves_per_block = 8;
  const int block = lane / (2 * halves_per_block);
  const int vector = lane / halves_per_block % 2;
  return vector * 2 * width + block * halves_per_block + lane % halves_per_block;
}

HWY_INLINE Bytes code_of(Bytes high, const CodeTable& table) {
  const Bytes magnitude = hn::And(high, hn::Set(db, 0x7f));
  Bytes code = hn::Zero(db);
  HWY_UNROLL(8)
  for (int i = 1; i < 8; ++i)
    code = hn::IfThenElse(hn::Eq(magnitude, hn::Set(db, table[i])), hn::Set(db, i), code);
  return hn::Or(code, hn::And(hn::ShiftRight<4>(high), hn::Set(db, 8)));
}

void encode(Panels from, std::int64_t first_step, std::int64_t steps, const CodeTable& shared,
            std::byte* to, std::vector<Patch>& patches) {
  const CodeTable table = shared;  // A copy that the stores cannot alias.
  const Bytes lookup = hn::LoadDup128(db, table.data());
  auto* out = reinterpret_cast<std::uint8_t*>(to);
  for (std::int64_t step = 0; step < steps; ++step) {
    for (int column = 0; column < band_columns; column += group_columns, out += 3 * vector_bytes) {
      Bytes codes[2];
      HWY_UNROLL(2)
      for (int i = 0; i < 2; ++i) {
        const int first = column + 2 * i * width;
        Bytes low;
        Bytes high;
        split_bytes(hn::Load(du, from.at(step, first)), hn::Load(du, from.at(step, first + width)),
                    low, high);
        hn::Store(low, db, out + i * vector_bytes);
        codes[i] = code_of(high, table);
        const auto wrong = hn::Ne(hn::TableLookupBytes(lookup, codes[i]), high);
        for (std::uint64_t lanes = hn::BitsFromMask(db, wrong); lanes != 0; lanes &= lanes - 1) {
          const int lane = std::countr_zero(lanes);
          const int half = 2 * first + half_of_lane(lane);
          const Word word = *from.at(step, half / 2);
          patches.push_back({word >> (half % 2 * 16 + 8) & 0xff, static_cast<Word>(half),
                             static_cast<Word>(first_step + step)});
        }
      }
      hn::Store(hn::Or(codes[0], hn::ShiftLeft<4>(codes[1])), db, out + 2 * vector_bytes);
    }
  }
}

/// The prefetcher of the hardware neither starts soon enough nor crosses a page.
HWY_INLINE void prefetch_ahead(const std::byte* step) {
  // The best distances on Zen 5 and on Zen 3.
  constexpr int distance = (HWY_TARGET == HWY_AVX3 ? 24 : 11) * step_bytes;
  HWY_UNROLL(3)
  for (int line = 0; line < step_bytes; line += 64) hwy::Prefetch(step + distance + line);
}

/// Returns the first patch that is for a later step.
template <class Prefetch>
HWY_INLINE const Patch* decode_steps(const CodedPanels& from, std::int64_t steps, Panels to,
                                     const Prefetch& prefetch) {
  const Bytes table = hn::LoadDup128(db, from.table->data());
  const std::byte* bytes = from.bytes;
  for (std::int64_t step = 0; step < steps; ++step, bytes += step_bytes) {
    prefetch(bytes);
    for (int group = 0; group < groups; ++group) {
      Words words[4];
      decode_group(table, bytes, group, words);
      HWY_UNROLL(4)
      for (int v = 0; v < 4; ++v)
        hn::Store(words[v], du, to.at(step, group * group_columns + v * width));
    }
  }
  const Patch* patch = from.patches;
  for (; patch->step < from.first_step + steps; ++patch) {
    Word* word = to.at(patch->step - from.first_step, patch->half / 2);
    reinterpret_cast<std::uint8_t*>(word)[patch->half % 2 * 2 + 1] = patch->high;
  }
  return patch;
}

void decode(const CodedPanels& from, std::int64_t steps, Panels to) {
  decode_steps(from, steps, to, [](const std::byte* step) HWY_ATTR { prefetch_ahead(step); });
}

/// The weights go from memory to the FMAs without leaving the registers, but for a step with a
/// patch. Memory is the limit, so the native dot product would gain nothing.
template <int rows>
void multiply_rows(const TileProduct& tile, const CodedPanels& right, std::int64_t column) {
  CodedPanels band = right;
  const Bytes table = hn::LoadDup128(db, band.table->data());
  for (std::int64_t first = 0; first < tile.k; first += contraction_block) {
    Floats chains[groups][rows][4];
    HWY_UNROLL(16)
    for (int i = 0; i < groups * rows * 4; ++i)
      chains[i / (4 * rows)][i / 4 % rows][i % 4] = hn::Zero(df);
    const float* left = left_block(tile, first);
    const std::int64_t end =
        band.first_step + ceil_div(std::min(contraction_block, tile.k - first), 2);
    for (; band.first_step < end; ++band.first_step, band.bytes += step_bytes, left += 2) {
      if (HWY_UNLIKELY(band.first_step == band.patches->step)) {
        alignas(64) Word patched[band_columns];
        band.patches = decode_steps(band, 1, {patched, panel_columns},
                                    [](const std::byte* step) HWY_ATTR { prefetch_ahead(step); });
        HWY_UNROLL(4)
        for (int group = 0; group < groups; ++group) {
          add_pairs(chains[group], PackedLeft{left}, [&](int v) HWY_ATTR {
            return hn::Load(du, patched + group * group_columns + v * width);
          });
        }
        continue;
      }
      prefetch_ahead(band.bytes);
      HWY_UNROLL(4)
      for (int group = 0; group < groups; ++group) {
        Words words[4];
        decode_group(table, band.bytes, group, words);
        add_pairs<false>(chains[group], PackedLeft{left}, [&](int v) HWY_ATTR { return words[v]; });
      }
    }
    HWY_UNROLL(4)
    for (int group = 0; group < groups; ++group)
      add_block(tile, first, column + group * group_columns, chains[group]);
  }
}

void multiply(const TileProduct& tile, const CodedPanels& right, std::int64_t column) {
  static constexpr auto by_rows = []<int... r>(std::integer_sequence<int, r...>) {
    return std::array{multiply_rows<r + 1>...};
  }(std::make_integer_sequence<int, max_rows>());
  by_rows[tile.rows - 1](tile, right, column);
}

// A core has few slots for cache misses, and the weights need them all. So the rest of the work on
// a chunk stays in the L1 cache.
constexpr std::int64_t chunk_steps = 32;
constexpr std::int64_t chunk_bytes = chunk_steps * step_bytes;
constexpr std::int64_t line_bytes = 64;
/// Of each step of the next chunk. Decoding fetches the rest.
constexpr std::int64_t fetched_by_tiles = step_bytes - line_bytes;

/// A decoded chunk, and the chains of one tile that it adds to.
struct Chunk {
  const Word* words;  ///< As panels with no gaps.
  std::int64_t steps;
  const float* left;
  float* chains;  ///< [rows][band_columns]
  bool is_first;  ///< Of its contraction block.
  /// The tile fetches its share of the next chunk from here, and advances this.
  const std::byte* ahead;
  std::int64_t share;  ///< In bytes, for each step and panel.
};

template <Form form, int rows>
void multiply_chunk(Chunk& chunk) {
  constexpr int vectors = std::min<int>(vectors_for(rows), band_columns / width);
  constexpr int columns = vectors * width;
  const std::int64_t advance = chunk.share * (columns / panel_columns);
  const std::byte* ahead = chunk.ahead;
  for (int column = 0; column < band_columns; column += columns) {
    float* const saved = chunk.chains + column;
    Floats chains[rows][vectors];
    clear(chains);
    if (!chunk.is_first) {
      HWY_UNROLL(24)
      for (int i = 0; i < rows * vectors; ++i)
        chains[i / vectors][i % vectors] =
            hn::Load(df, saved + i / vectors * band_columns + i % vectors * width);
    }
    const Word* line = chunk.words + column * chunk_steps;
    const auto words = [&](int v) HWY_ATTR {
      return hn::Load(du, line + v * width / panel_columns * panel_columns * chunk_steps +
                              v * width % panel_columns);
    };
    const float* left = chunk.left;
    const Word* const end = line + chunk.steps * panel_columns;
    do {
      HWY_UNROLL(3)
      for (int at = 0; at < fetched_by_tiles * columns / band_columns; at += line_bytes)
        hwy::Prefetch(ahead + at);
      add_step<form>(chains, PackedLeft{left}, words);
      left += form == Form::pairs ? 2 : 1;
      ahead += advance;
      line += panel_columns;
    } while (line != end);
    HWY_UNROLL(24)
    for (int i = 0; i < rows * vectors; ++i)
      hn::Store(chains[i / vectors][i % vectors], df,
                saved + i / vectors * band_columns + i % vectors * width);
  }
  chunk.ahead = ahead;
}

template <Form form>
constexpr auto chunk_kernels = []<int... r>(std::integer_sequence<int, r...>) {
  return std::array{multiply_chunk<form, r + 1>...};
}(std::make_integer_sequence<int, tile_rows>());

void multiply_tiles(std::span<const LeftTile> left, std::int64_t k, const CodedPanels& right,
                    SumRows sums) {
  constexpr Form dot = HWY_TARGET == HWY_AVX3 ? Form::dot : Form::pairs;
  constexpr std::int64_t lead = chunk_bytes + chunk_bytes / 4;
  std::int64_t rows = 0;
  for (const LeftTile& tile : left) rows += tile.rows;
  const Scratch scratch{chunk_steps * band_columns * 4, rows * band_columns * 4};
  const Panels panels{scratch.region<Word>(0), chunk_steps * panel_columns};
  auto* const chains = scratch.region<float>(1);
  const std::int64_t share =
      ceil_div(fetched_by_tiles * panel_columns / band_columns, std::ssize(left));
  CodedPanels band = right;
  for (std::int64_t term = 0; term < k; term += 2 * chunk_steps) {
    const std::int64_t steps = std::min(chunk_steps, ceil_div(k - term, 2));
    const std::int64_t within = term % contraction_block;
    Chunk chunk{panels.words, steps, nullptr, chains, within == 0, band.bytes + lead, share};
    band.patches = decode_steps(band, steps, panels, [&](const std::byte* /*step*/) HWY_ATTR {
      hwy::Prefetch(std::exchange(chunk.ahead, chunk.ahead + line_bytes));
    });
    for (const LeftTile& tile : left) {
      chunk.left = reinterpret_cast<const float*>(tile.words) +
                   term / contraction_block * tile_rows * row_words +
                   (tile.is_for_dot ? within / 2 : within);
      // NOLINTNEXTLINE(misc-redundant-expression): the two are equal on some targets.
      (tile.is_for_dot ? chunk_kernels<dot> : chunk_kernels<Form::pairs>)[tile.rows - 1](chunk);
      chunk.chains += tile.rows * band_columns;
    }
    band.first_step += steps;
    band.bytes += steps * step_bytes;
    if (within + 2 * chunk_steps < contraction_block && term + 2 * chunk_steps < k) continue;
    for (std::int64_t r = 0; r < rows; ++r) {
      HWY_UNROLL(8)
      for (int j = 0; j < band_columns; j += width) {
        const Floats chain = hn::Load(df, chains + r * band_columns + j);
        float* const sum = sums.start + r * sums.stride + j;
        hn::Store(term < contraction_block ? chain : hn::Add(hn::Load(df, sum), chain), df, sum);
      }
    }
  }
}

}  // namespace

CodedKernels make_coded_kernels() { return {max_rows, encode, decode, multiply, multiply_tiles}; }

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

const CodedKernels& coded_kernels() {
  static const CodedKernels kernels = ANYBF16_FOR_ACTIVE_TARGET(make_coded_kernels)();
  return kernels;
}

}  // namespace anybf16::cpu
#endif
