#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

using RemoveDeadNodes = GraphTest;

TEST_F(RemoveDeadNodes, DropsAChainAndItsConstants) {
  const ValueId x = input({4});
  const ValueId unused = twos({4});
  negate(add(x, unused));
  EXPECT_EQ(kinds_after({remove_dead_nodes}, {node(Softmax{0}, {x})}), "softmax");
  EXPECT_FALSE(graph.constant(unused));
}

}  // namespace

}  // namespace anybf16::graph
