#include "backends/cpu/product/product_chunked.hpp"

#include <algorithm>
#include <vector>

#include "backends/cpu/product/blocking.hpp"
#include "backends/cpu/product/finisher.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/shapes.hpp"

namespace anybf16::cpu {
namespace {

/// With more, the weights take so little of the time that whole panels are as quick.
constexpr std::int64_t most_chunked_rows = 64;
/// Each band reads all of the left operand, which must therefore stay in a cache.
constexpr std::int64_t most_chunked_terms = 256 << 10;
/// An epilogue is quickest on long rows.
constexpr std::int64_t finished_columns = 4 * band_columns;

/// Tiles of equal height, one after another at `to`.
std::vector<LeftTile> pack_all_rows(const Product& p, bool dot, std::byte* to) {
  const TileKernels& kernels = tile_kernels();
  const RightForm right{dot ? p.packed->least_exponent(0, 0, p.n) : 0, dot};
  const Scratch room{kernels.tile_rows * p.k * size_of(p.left_type)};
  const std::int64_t count = ceil_div(p.m, kernels.tile_rows);
  std::vector<LeftTile> tiles;
  for (std::int64_t i = 0; i < count; ++i, to += left_bytes(p.k)) {
    const std::int64_t first = p.m * i / count;
    const auto rows = static_cast<int>(p.m * (i + 1) / count - first);
    const std::byte* starts[max_tile_rows];
    p.find_rows(p.item(0), {first, rows, 0, p.k}, room.region(0), starts);
    auto* words = reinterpret_cast<std::uint32_t*>(to);
    const TileMultiply kernel = pack_left({starts, rows, p.k, p.left_type}, right, words);
    tiles.push_back({words, rows, kernel == kernels.dot_pairs});
  }
  return tiles;
}

}  // namespace

bool suits_chunks(const Product& p) {
  return is_coded(p) && !stays_unpacked(p) && p.count == 1 && p.m <= most_chunked_rows &&
         p.m * p.k <= most_chunked_terms;
}

void multiply_in_chunks(const Product& p, bool dot, const Epilogue* epilogue) {
  const double cycles = static_cast<double>(p.m + 4) * p.n * p.k / 16;
  const std::int64_t bands = ceil_div(p.n, band_columns);
  const auto left_size = ceil_div(p.m, tile_kernels().tile_rows) * left_bytes(p.k);
  // A piece packs the left operand, so each should have several bands.
  const int threads = threads_for(cycles);
  const std::int64_t pieces =
      std::min(bands, threads * std::clamp<std::int64_t>(bands / threads / 8, 1, 8));
  parallel_for(pieces, cycles, [&](std::int64_t piece, std::int64_t end_piece) {
    constexpr std::int64_t stride = finished_columns + panel_columns;
    const Scratch scratch{left_size, p.m * stride * 4};
    const std::vector<LeftTile> left = pack_all_rows(p, dot, scratch.region(0));
    auto* const sums = scratch.region<float>(1);
    Finisher finisher(p, epilogue, p.m, finished_columns);
    const std::int64_t end = std::min(p.n, bands * end_piece / pieces * band_columns);
    for (std::int64_t column = bands * piece / pieces * band_columns; column < end;
         column += finished_columns) {
      const std::int64_t columns = std::min(finished_columns, end - column);
      for (std::int64_t j = 0; j < columns; j += band_columns)
        coded_kernels().multiply_tiles(left, p.k, p.packed->band(0, column + j),
                                       {sums + j, stride});
      finisher.finish(finisher.result_at(p.item(0), {0, column}, {p.m, columns}, sums, stride));
    }
  });
}

}  // namespace anybf16::cpu
