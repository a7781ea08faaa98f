#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

class FuseAttention : public GraphTest {
 protected:
  ValueId attend(ValueId weights) {
    const auto guard = [](Expr w) { return select(is_nan(w), w.constant(0), w); };
    return node(Matmul{}, {build.map(guard, weights), input({-1, -1, 16})});
  }

  ValueId products = node(Matmul{}, {input({-1, -1, 16}), input({-1, 16, -1})});
};

TEST_F(FuseAttention, TakesInTheMaskAndTheGuardButNotWhatMakesTheMask) {
  const ValueId scores = add(multiply(products, number(0.25, DType::bf16)), negate(input({-1})));
  ASSERT_EQ(kinds_after({fuse_elementwise, fuse_attention}, {attend(node(Softmax{-1}, {scores}))}),
            "map spelled_attention");
  EXPECT_EQ(graph.nodes[1].as<SpelledAttention>()->attributes(),
            "multiply, add, softmax, zero for NaN");
}

TEST_F(FuseAttention, LeavesWeightsThatAreAnOutput) {
  const ValueId weights = node(Softmax{-1}, {products});
  EXPECT_EQ(kinds_after({fuse_attention}, {attend(weights), weights}), "matmul softmax map matmul");
}

TEST_F(FuseAttention, LeavesASoftmaxOverTheQueries) {
  EXPECT_EQ(kinds_after({fuse_attention}, {attend(node(Softmax{-2}, {products}))}),
            "matmul softmax map matmul");
}

}  // namespace

}  // namespace anybf16::graph
