#include "graph/plan.hpp"
#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

using PlanTest = GraphTest;

TEST_F(PlanTest, AChainOfAnyLengthKeepsTwoValuesAlive) {
  ValueId last = input({4});
  for (int i = 0; i < 100; ++i) last = negate(last);
  graph.outputs = {last};
  EXPECT_EQ(Plan(graph, true).slot_count, 2);
  EXPECT_EQ(Plan(graph, false).slot_count, 101);
}

}  // namespace

}  // namespace anybf16::graph
