#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

using WidenNormWeights = GraphTest;

TEST_F(WidenNormWeights, WidensAConstantScaleAndLeavesABiasThatVaries) {
  const ValueId bias = input({16});
  const Norm norm{{.axis = -1, .epsilon = 1e-5, .centre = true, .dtype = DType::bf16}};
  EXPECT_EQ(kinds_after({widen_norm_weights}, {node(norm, {input({-1, 16}), twos({16}), bias})}),
            "norm");
  const Tensor& scale = graph.constant(graph.nodes[0].inputs[1]);
  EXPECT_EQ(scale.dtype(), DType::f32);
  EXPECT_EQ(ops::to_doubles(scale), std::vector<double>(16, 2));
  EXPECT_EQ(graph.nodes[0].inputs[2], bias);
}

}  // namespace
}  // namespace anybf16::graph
