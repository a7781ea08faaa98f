#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

using DelayConstantNodes = GraphTest;

TEST_F(DelayConstantNodes, WeightsAreWidenedJustBeforeTheirUse) {
  const ValueId weights = build.cast(twos({8, 8}), DType::f32);
  const ValueId y = node(Matmul{}, {weights, node(Softmax{0}, {input({8}, DType::f32)})});
  EXPECT_EQ(kinds_after({delay_constant_nodes}, {y}), "softmax map matmul");
}

}  // namespace

}  // namespace anybf16::graph
