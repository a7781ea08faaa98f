// The primitives that only language models need: quantised products and linear attention.
#include "backends/gpu/launch.hpp"
#include "core/shapes.hpp"

namespace anybf16::gpu {
namespace {

void quantized_matmul(const primitive::QuantizedMatmul& work) {
  const Gpu& gpu = Gpu::current();
  const int rows = work.out.shape(0) == 1 ? 1 : 4;
  const int vectors = !gpu.is_cpu() ? 1 : rows == 1 || gpu.lanes() == 16 ? 4 : 2;
  constexpr auto strip = primitive::Quantization::strip_columns;
  const DType zero_type = work.zeros ? work.zeros.dtype() : DType::u8;
  Launch launch("quantized", "quantized", strip / (vectors * gpu.lanes()));
  launch.define("STRIP", strip)
      .define("ROWS", rows)
      .define("BITS", work.how.bits)
      .define("IN", work.a.dtype())
      .define("OUT", work.out.dtype());
  launch.define("SCALE", work.scales.dtype())
      .define("ZERO", zero_type)
      .define("PACKED_ZEROS", int{zero_type == DType::u8});
  for (const Tensor* x : {&work.out, &work.a, &work.weights, &work.scales, &work.zeros, &work.bias})
    launch.tensor(*x);
  launch.numbers({work.out.shape(0), work.how.n, work.scales.shape(1), work.how.block});
  // All items of a group read the same element of `a`, which costs far less than one each.
  launch.run_groups(work.weights.shape(0) * ceil_div(work.out.shape(0), rows),
                    work.how.k * rows / 8);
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
