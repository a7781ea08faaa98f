#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

using QuantizeWeights = GraphTest;

TEST_F(QuantizeWeights, KeepsOneCopyForTwoProducts) {
  weight_bits = 4;
  const ValueId weights = twos({32, 32});
  const ValueId y = node(Gemm{}, {node(Matmul{}, {input({-1, 32}), weights}), weights, twos({32})});
  ASSERT_EQ(kinds_after({quantize_weights}, {y}), "quantized_matmul quantized_matmul");
  EXPECT_EQ(graph.nodes[0].inputs[1], graph.nodes[1].inputs[1]);
}

TEST_F(QuantizeWeights, LeavesNarrowScaledAndSensitiveProducts) {
  weight_bits = 8;
  const ValueId x = input({-1, 32});
  const Values outputs{node(Matmul{}, {x, twos({32, 31})}),
                       node(Gemm{.alpha = 2}, {x, twos({32, 32})}),
                       node(Matmul{.least_bits = 16}, {x, twos({32, 32})})};
  EXPECT_EQ(kinds_after({quantize_weights}, outputs), "matmul gemm matmul");
}

}  // namespace

}  // namespace anybf16::graph
