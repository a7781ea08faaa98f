#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

using ProtectValueWeights = GraphTest;

TEST_F(ProtectValueWeights, KeepsEightBitsForTheValuesAlone) {
  weight_bits = 4;
  const ValueId x = input({1, -1, 32});
  const auto projected = [&] { return node(Matmul{}, {x, twos({32, 32})}); };
  const ValueId y = node(Attention{}, {projected(), projected(), add(projected(), twos({32}))});
  ASSERT_EQ(kinds_after({protect_value_weights, join_products, quantize_weights}, {y}),
            "quantized_matmul split quantized_matmul map attention");
  EXPECT_EQ(graph.nodes[0].as<QuantizedMatmul>()->how.bits, 4);
  EXPECT_EQ(graph.nodes[2].as<QuantizedMatmul>()->how.bits, 8);
}

}  // namespace

}  // namespace anybf16::graph
