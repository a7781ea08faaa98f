// The primitives that only language models need: quantised products and linear attention.
#include <numeric>

#include "backends/gpu/elementwise.hpp"
#include "backends/gpu/launch.hpp"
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

void quantized_matmul(const primitive::QuantizedMatmul& work) {
  constexpr auto strip = primitive::Quantization::strip_columns;
  // As in the kernel.
  constexpr std::int64_t group_columns = 16;
  constexpr std::int64_t item_columns = 4;
  const std::int64_t m = work.out.shape(0);
  const int rows = m == 1 ? 1 : m <= 4 ? 4 : 8;
  const std::int64_t block_words = work.how.block * work.how.bits / 32;
  const DType zero_type = work.zeros ? work.zeros.dtype() : DType::u8;
  const Tensor a = in_aligned_runs(work.a);
  const Tensor weights = in_aligned_runs(work.weights);
  Launch launch("quantized", "quantized", rows == 1 ? 256 : 128);
  launch.define("AHEAD", std::gcd(block_words, rows == 1 ? 8 : 2));
  launch.define("STRIP", strip)
      .define("ROWS", rows)
      .define("BITS", work.how.bits)
      .define("IN", work.a.dtype())
      .define("OUT", work.out.dtype());
  launch.define("SCALE", work.scales.dtype())
      .define("ZERO", zero_type)
      .define("PACKED_ZEROS", int{zero_type == DType::u8});
  for (const Tensor* x : {&work.out, &a, &weights, &work.scales, &work.zeros, &work.bias})
    launch.tensor(*x);
  launch.numbers({m, work.how.n, work.scales.shape(1), work.how.block}).overlap();
  const std::int64_t blocks = launch.group_size() / (group_columns / item_columns);
  launch.run_groups(ceil_div(work.how.n, group_columns) * ceil_div(m, rows),
                    ceil_div(work.how.k, blocks) * rows);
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
  backend.add<primitive::QuantizedMatmul>(
      {"quantized.strips", "weights stay packed until they are in registers", quantized_matmul});
  backend.add<primitive::DeltaRule>(
      {"delta_rule.columns", "an item for each column of the state", delta_rule});
}

}  // namespace anybf16::gpu
