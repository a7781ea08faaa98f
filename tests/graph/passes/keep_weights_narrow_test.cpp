#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

using KeepWeightsNarrow = GraphTest;

TEST_F(KeepWeightsNarrow, AProductReadsThemThroughAView) {
  const ValueId wide = node(Transpose{}, {build.cast(twos({8, 4}), DType::f32)});
  const ValueId y = node(Matmul{}, {input({-1, 4}, DType::f32), wide});
  EXPECT_EQ(kinds_after({keep_weights_narrow}, {y}), "transpose matmul");
  EXPECT_EQ(graph.values[graph.nodes[1].inputs[1]].dtype, DType::bf16);
}

TEST_F(KeepWeightsNarrow, OnlyGatheredRowsAreWidened) {
  const ValueId y = node(Gather{0}, {build.cast(twos({8, 4}), DType::f32), input({2}, DType::i64)});
  EXPECT_EQ(kinds_after({keep_weights_narrow}, {y}), "gather map");
}

}  // namespace

}  // namespace anybf16::graph
