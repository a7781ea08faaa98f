#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

using JoinProducts = GraphTest;

TEST_F(JoinProducts, JoinsTheWeightsAndTheBiases) {
  const ValueId x = input({-1, 8});
  const Values outputs{add(node(Matmul{}, {x, twos({8, 2})}), twos({2})),
                       node(Matmul{}, {x, twos({8, 1})})};
  ASSERT_EQ(kinds_after({join_products}, outputs), "concat matmul map split");
  EXPECT_EQ(ops::to_doubles(graph.constant(graph.nodes[2].inputs[1])),
            (std::vector{2.0, 2.0, 0.0}));
  EXPECT_EQ(graph.nodes[3].outputs, outputs);
}

TEST_F(JoinProducts, LeavesWeightsThatHaveAnotherUse) {
  const ValueId x = input({-1, 8});
  const ValueId shared = twos({8, 8});
  const Values outputs{node(Matmul{}, {x, shared}), node(Matmul{}, {x, twos({8, 8})}), shared};
  EXPECT_EQ(kinds_after({join_products}, outputs), "matmul matmul");
}

}  // namespace

}  // namespace anybf16::graph
