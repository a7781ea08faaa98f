#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

using FuseEpilogues = GraphTest;

TEST_F(FuseEpilogues, EachProductOfAGatedLayerTakesItsOwnPart) {
  const ValueId x = input({-1, 8});
  const ValueId gate = unary(Op::silu, node(Matmul{}, {x, twos({8, 8})}));
  const ValueId y = multiply(gate, node(Matmul{}, {x, twos({8, 8})}));
  ASSERT_EQ(kinds_after({fuse_elementwise, fuse_epilogues}, {y}), "matmul matmul");
  EXPECT_EQ(graph.nodes[0].as<Matmul>()->attributes(), "then silu");
  EXPECT_EQ(graph.nodes[1].as<Matmul>()->attributes(), "then multiply");
}

TEST_F(FuseEpilogues, LeavesAProductThatOthersRead) {
  const ValueId product = node(Matmul{}, {input({-1, 8}), twos({8, 8})});
  EXPECT_EQ(kinds_after({fuse_epilogues}, {negate(product), product}), "matmul map");
}

}  // namespace

}  // namespace anybf16::graph
