#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

using FoldConstants = GraphTest;

TEST_F(FoldConstants, RunsWhatIsConstant) {
  const ValueId folded = negate(add(twos({}), twos({})));
  EXPECT_EQ(kinds_after({fold_constants}, {add(input({4}), folded)}), "map");
  EXPECT_EQ(ops::to_double(graph.constant(folded)), -4);
}

TEST_F(FoldConstants, NeitherWidensWeightsNorExpandsBroadcasts) {
  const Values outputs{build.cast(twos({8, 8}), DType::f32), add(twos({2000, 1}), twos({2000}))};
  EXPECT_EQ(kinds_after({fold_constants}, outputs), "map map");
}

TEST_F(FoldConstants, ReadsTheKnownExtentsOfAShapeButNoOthers) {
  const ValueId shape = shape_of(node(Matmul{}, {input({-1, 4}), twos({4, 6})}));
  const ValueId rows = slice(shape, 0, 1);
  const ValueId columns = slice(shape, 1, 2);
  EXPECT_EQ(kinds_after({fold_constants}, {rows, columns}), "matmul shape slice");
  EXPECT_EQ(graph.integers(columns), Dims{6});
}

}  // namespace

}  // namespace anybf16::graph
