#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

using SinkConstants = GraphTest;

TEST_F(SinkConstants, ABranchGetsTheWeightsButNotTheActivations) {
  std::vector<Subgraph> branches;
  for (int i = 0; i < 2; ++i) {
    const auto inner = std::make_shared<Graph>();
    Builder builder(*inner, {});
    const Values captured{builder.add_input(DType::f32), builder.add_input(DType::f32)};
    inner->outputs = {builder.add(Matmul{}, captured, DType::f32)};
    branches.push_back({inner, 2});
  }
  const ValueId x = input({-1, 8}, DType::f32);
  const ValueId weights = build.cast(twos({8, 8}), DType::f32);
  const ValueId condition = input({}, DType::boolean);
  const Values y = build.add(If{}, {condition, x, weights, x, weights}, {DType::f32}, branches);
  EXPECT_EQ(kinds_after({sink_constants}, y), "if");
  EXPECT_EQ(graph.nodes[0].inputs, (Values{condition, x, x}));
  for (const Subgraph& branch : graph.nodes[0].subgraphs) {
    EXPECT_EQ(branch.captured, 1);
    EXPECT_EQ(to_string(branch.graph->constant(branch.graph->nodes[0].inputs[0])), "bfloat16[8,8]");
  }
}

}  // namespace

}  // namespace anybf16::graph
