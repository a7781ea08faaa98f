// The primitives that only language models need: quantised products and linear attention.
#include <numeric>

#include "backends/gpu/elementwise.hpp"
#include "backends/gpu/launch.hpp"
#include "backends/gpu/product.hpp"
#include "backends/gpu/tiles.hpp"
#include "core/shapes.hpp"

namespace anybf16::gpu {
namespace {

/// The contiguous `x` on the device, where loads of 128 bits can read it.
Tensor in_aligned_runs(const Tensor& x) {
  const Memory& memory = Gpu::current().buffers();
  Tensor there = memory.resident(x);
  if (there.offset() % widest_load == 0) return there;
  Tensor aligned = memory.empty(x.dtype(), x.shape());
  copy(there, aligned);
  return aligned;
}

using primitive::QuantizedMatmul;

/// As kernels/levels.cl asks.
void describe_levels(Launch& launch, const QuantizedMatmul& work) {
  const DType zero_type = work.zeros ? work.zeros.dtype() : DType::u8;
  launch.define("STRIP", primitive::Quantization::strip_columns).define("BITS", work.how.bits);
  launch.define("LEFT", work.a.dtype()).define("OUT", work.out.dtype());
  launch.define("SCALE", work.scales.dtype()).define("ZERO", zero_type);
  launch.define("PACKED_ZEROS", int{zero_type == DType::u8});
  launch.tensor(work.out).tensor(in_aligned_runs(work.a)).tensor(in_aligned_runs(work.weights));
  launch.tensor(work.scales).tensor(work.zeros).tensor(work.bias);
  launch.numbers({work.out.shape(0), work.how.n, work.scales.shape(1), work.how.block});
}

void multiply_strips(const QuantizedMatmul& work) {
  // As in the kernel.
  constexpr std::int64_t group_columns = 16;
  constexpr std::int64_t item_columns = 4;
  const std::int64_t m = work.out.shape(0);
  const int rows = m == 1 ? 1 : m <= 4 ? 4 : 8;
  const std::int64_t block_words = work.how.block * work.how.bits / 32;
  Launch launch("quantized", "quantized", rows == 1 ? 256 : 128);
  launch.define("AHEAD", std::gcd(block_words, rows == 1 ? 8 : 2)).define("ROWS", rows);
  describe_levels(launch.overlap(), work);
  const std::int64_t blocks = launch.group_size() / (group_columns / item_columns);
  launch.run_groups(ceil_div(work.how.n, group_columns) * ceil_div(m, rows),
                    ceil_div(work.how.k, blocks) * rows);
}

/// Both are a strip wide.
constexpr Tiling tall_quantized_tiles{16, 16, 8, 4, 16};
constexpr Tiling low_quantized_tiles{16, 16, 4, 4, 16};

bool suits_quantized_tiles(const QuantizedMatmul& work) {
  return work.out.shape(0) > most_rows_by_columns && work.how.k <= most_terms_of_an_item &&
         work.how.block % low_quantized_tiles.terms == 0;
}

void multiply_quantized_tiles(const QuantizedMatmul& work) {
  const std::int64_t m = work.out.shape(0);
  const Tiling& tiling = tall_quantized_tiles.is_filled_by(1, m, work.how.n) ? tall_quantized_tiles
                                                                             : low_quantized_tiles;
  Launch launch = tiling.start("quantized_tiled", "quantized_tiled");
  describe_levels(launch, work);
  tiling.run(launch, 1, m, work.how.n, work.how.k);
}

void delta_rule(const primitive::DeltaRule& work) {
  const Dims& state = work.state.shape();
  const int lanes = Gpu::current().lanes();
  const int width = state[3] % lanes == 0 ? lanes : 1;
  const std::int64_t count = state[0] * state[1] * state[3] / width;
  Launch launch("delta_rule", "delta_rule", width > 1 ? 4 : 64);
  launch.define("WIDTH", width);
  for (const Tensor* x :
       {&work.out, &work.state, &work.queries, &work.keys, &work.values, &work.gates, &work.beta})
    launch.tensor(*x);
  const std::int64_t queries_per_head = work.out.shape(2) / state[1];
  launch.numbers({count, work.out.shape(1), state[1], state[2], state[3], queries_per_head,
                  work.gates.shape(3)});
  // A step makes seven accesses for each row of the state, and two more for each query.
  launch.run_turns(count, work.out.shape(1), 1 + state[2] * (7 + 2 * queries_per_head));
}

}  // namespace

void add_language_model_kernels(Backend& backend) {
  backend.add<QuantizedMatmul>({"quantized.tiled", "many rows share each unpacked weight",
                                multiply_quantized_tiles, 1, suits_quantized_tiles});
  backend.add<QuantizedMatmul>(
      {"quantized.strips", "weights stay packed until they are in registers", multiply_strips});
  backend.add<primitive::DeltaRule>(
      {"delta_rule.columns", "an item for each column of the state", delta_rule});
}

}  // namespace anybf16::gpu
