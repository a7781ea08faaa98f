// That each pass does its work. tests/python/graph/test_graphs.py shows that none changes a result.
#include "graph/passes/passes.hpp"

#include <gtest/gtest.h>

#include "graph/memory_plan.hpp"
#include "ops/host.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"

namespace anybf16::graph {
namespace {

class Passes : public testing::Test {
 protected:
  Passes() { graph.inputs = {input}; }

  template <class Formula, class... Ids>
  ValueId map(const Formula& formula, Ids... inputs) {
    const auto program =
        std::make_shared<Program>(make_program(formula, graph.values[inputs].dtype...));
    const ValueId output = graph.add_value(program->dtype());
    graph.nodes.push_back({"Map", "", {inputs...}, {output}, program});
    return output;
  }

  ValueId negate(ValueId x) {
    return map([](Expr e) { return negative(e); }, x);
  }
  ValueId add(ValueId a, ValueId b) {
    return map([](Expr x, Expr y) { return x + y; }, a, b);
  }
  ValueId twos(const Dims& shape) {
    return graph.add_constant(ops::copy(ops::full(shape, 2, DType::bf16)));
  }

  Graph graph;
  ValueId input = graph.add_value(DType::bf16);
};

TEST_F(Passes, DeadNodesAndTheirConstantsGo) {
  const ValueId unused = twos({4});
  add(input, unused);
  graph.outputs = {negate(input)};
  remove_dead_nodes(graph);
  EXPECT_EQ(graph.nodes.size(), 1);
  EXPECT_FALSE(graph.values[unused].constant);
}

TEST_F(Passes, ConstantsAreFolded) {
  const ValueId folded = negate(add(twos({}), twos({})));
  graph.outputs = {add(input, folded)};
  fold_constants(graph);
  EXPECT_EQ(graph.nodes.size(), 1);
  EXPECT_EQ(ops::to_double(graph.values[folded].constant), -4);
}

TEST_F(Passes, FoldingNeitherWidensWeightsNorExpandsBroadcasts) {
  graph.outputs = {map([](Expr w) { return widen(w); }, twos({8, 8})),
                   add(twos({2000, 1}), twos({2000}))};
  fold_constants(graph);
  EXPECT_EQ(graph.nodes.size(), 2);
}

TEST_F(Passes, ADiamondFusesButAValueThatOthersNeedStays) {
  const ValueId kept = negate(input);
  const ValueId fork = negate(kept);
  graph.outputs = {kept, add(negate(fork), add(fork, twos({})))};
  fuse_elementwise(graph);
  ASSERT_EQ(graph.nodes.size(), 2);
  EXPECT_EQ(graph.nodes[1].inputs, std::vector{kept});
}

TEST_F(Passes, SharedWeightsArePackedOnceAndStayBf16) {
  const ValueId weights = twos({64, 64});
  for (int i = 0; i < 2; ++i) {
    graph.outputs.push_back(add(input, weights));
    graph.nodes.back().packing = {"matrix", ops::pack_matrix};
  }
  pack_weights(graph);
  EXPECT_EQ(graph.nodes[0].inputs, graph.nodes[1].inputs);
  const Tensor& packed = graph.values[graph.nodes[0].inputs[1]].constant;
  EXPECT_TRUE(ops::is_packed(packed));
  EXPECT_EQ(packed.dtype(), DType::bf16);
  EXPECT_FALSE(graph.values[weights].constant);
}

TEST_F(Passes, AChainOfAnyLengthKeepsTwoValuesAlive) {
  ValueId last = input;
  for (int i = 0; i < 100; ++i) last = negate(last);
  graph.outputs = {last};
  EXPECT_EQ(MemoryPlan(graph, true).slot_count, 2);
  EXPECT_EQ(MemoryPlan(graph, false).slot_count, 101);
}

}  // namespace
}  // namespace anybf16::graph
