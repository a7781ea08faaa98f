#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

class FuseRotary : public GraphTest {
 protected:
  ValueId rotated(std::int64_t cut) {
    const ValueId x = input({-1, 4, -1, 16});
    const ValueId turned = node(Concat{-1}, {negate(slice(x, cut, INT64_MAX)), slice(x, 0, cut)});
    const ValueId plain = multiply(x, input({-1, 16}));
    return add(plain, multiply(turned, input({-1, 16})));
  }
};

TEST_F(FuseRotary, MakesOneNode) {
  EXPECT_EQ(kinds_after({fold_constants, fuse_rotary}, {rotated(8)}), "spelled_rotate");
  EXPECT_EQ(graph.nodes[0].inputs, graph.inputs);
}

TEST_F(FuseRotary, LeavesUnequalParts) {
  EXPECT_TRUE(kinds_after({fold_constants, fuse_rotary}, {rotated(6)}).ends_with("map"));
}

}  // namespace

}  // namespace anybf16::graph
