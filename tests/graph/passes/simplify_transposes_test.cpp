#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

class SimplifyTransposes : public GraphTest {
 protected:
  /// As PyTorch exports it, if `rows` and `columns` are -2 and -1.
  ValueId swapped(ValueId x, std::int64_t rows, std::int64_t columns) {
    const ValueId shape = shape_of(x);
    const auto extent = [&](std::int64_t axis) { return slice(shape, axis, 5 + axis); };
    const ValueId matrices =
        node(Reshape{}, {x, node(Concat{0}, {list({-1}), extent(rows), extent(columns)})});
    return node(Reshape{}, {node(Transpose{Dims{0, 2, 1}}, {matrices}),
                            node(Concat{0}, {slice(shape, 0, 2), extent(-1), extent(-2)})});
  }
};

TEST_F(SimplifyTransposes, WorksWithFreeExtents) {
  const ValueId y = swapped(input({-1, 4, -1, 16}), -2, -1);
  EXPECT_EQ(kinds_after({fold_constants, simplify_transposes}, {y}), "transpose");
  EXPECT_EQ(graph.nodes[0].as<Transpose>()->order, (Dims{0, 1, 3, 2}));
}

TEST_F(SimplifyTransposes, LeavesAnotherOrderOfElements) {
  kinds_after({fold_constants, simplify_transposes}, {swapped(input({-1, 4, -1, 16}), -1, -2)});
  EXPECT_NE(graph.nodes.back().as<Reshape>(), nullptr);
}

}  // namespace

}  // namespace anybf16::graph
