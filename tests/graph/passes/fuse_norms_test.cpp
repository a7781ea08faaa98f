#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

class FuseNorms : public GraphTest {
 protected:
  ValueId mean(ValueId x, std::int64_t axis) {
    return node(Reduce{Reduce::By::mean, true}, {x, list({axis})});
  }
  ValueId rms_norm(ValueId x, std::int64_t axis) {
    const ValueId variance = add(mean(multiply(x, x), axis), number(0.5, DType::f32));
    return multiply(x, unary(Op::reciprocal, unary(Op::sqrt, variance)));
  }
};

TEST_F(FuseNorms, TakesInTheCastsOnBothSides) {
  const ValueId y = build.cast(rms_norm(build.cast(input({-1, 8}), DType::f32), 1), DType::bf16);
  ASSERT_EQ(kinds_after({fold_constants, fuse_norms}, {y}), "norm");
  EXPECT_EQ(graph.nodes[0].as<Norm>()->attributes(), "RMS, axis -1, epsilon 0.5");
}

TEST_F(FuseNorms, FindsTheCentredForm) {
  const ValueId x = input({-1, 8}, DType::f32);
  ASSERT_EQ(kinds_after({fuse_norms}, {rms_norm(binary(Op::subtract, x, mean(x, -1)), -1)}),
            "norm");
  EXPECT_TRUE(graph.nodes[0].as<Norm>()->options.centre);
}

TEST_F(FuseNorms, LeavesANormOfColumns) {
  EXPECT_EQ(kinds_after({fold_constants, fuse_norms}, {rms_norm(input({8, 8}, DType::f32), 0)}),
            "map reduce map map map map");
}

}  // namespace

}  // namespace anybf16::graph
