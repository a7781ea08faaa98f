#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

using FuseElementwise = GraphTest;

TEST_F(FuseElementwise, ADiamondFusesButAValueThatOthersNeedStays) {
  const ValueId kept = negate(input({4}));
  const ValueId fork = negate(kept);
  ASSERT_EQ(kinds_after({fuse_elementwise}, {kept, add(negate(fork), add(fork, twos({})))}),
            "map map");
  EXPECT_EQ(graph.nodes[1].inputs, std::vector{kept});
}

}  // namespace

}  // namespace anybf16::graph
