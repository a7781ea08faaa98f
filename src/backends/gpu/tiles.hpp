// The sizes of kernels/tiles.cl.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "backends/gpu/launch.hpp"
#include "core/shapes.hpp"

namespace anybf16::gpu {

/// The elements that move together, which for bf16 are the widest load.
constexpr int run_of_terms = 8;
/// An item takes all terms of a sum, and more than this would take too long.
constexpr std::int64_t most_terms_of_an_item = 1 << 16;

/// A group is `group_m` by `group_n` items. Each has `rows` by `columns` sums, and takes `terms` of
/// them in a turn.
struct Tiling {
  int group_m, group_n, rows, columns, terms;

  std::int64_t tiles_in(std::int64_t m, std::int64_t n) const {
    return ceil_div(m, group_m * rows) * ceil_div(n, group_n * columns);
  }

  /// Whether these tiles would be mostly full, and enough to keep each compute unit busy.
  bool is_filled_by(std::int64_t batch, std::int64_t m, std::int64_t n) const {
    const std::int64_t tiles = tiles_in(m, n);
    const int units = Gpu::current().info().limits.compute_units;
    return 3 * m * n >= 2 * tiles * group_m * rows * group_n * columns &&
           batch * tiles >= std::max(3 * units / 2, 4);
  }

  Launch start(std::string_view file, const std::string& name) const {
    Launch launch(file, name, group_m * group_n);
    launch.define("GROUP_N", group_n).define("ROWS", rows).define("COLUMNS", columns);
    return launch.define("TILE_K", terms).define("RUN", run_of_terms);
  }

  /// A device that takes only smaller groups gets tiles of fewer rows.
  void run(Launch& launch, std::int64_t batch, std::int64_t m, std::int64_t n,
           std::int64_t k) const {
    constexpr int fmas_in_a_cost = 32;
    Tiling fitted = *this;
    fitted.group_m = launch.group_size() / group_n;
    launch.run_groups(batch * fitted.tiles_in(m, n), k * rows * columns / fmas_in_a_cost);
  }
};

}  // namespace anybf16::gpu
