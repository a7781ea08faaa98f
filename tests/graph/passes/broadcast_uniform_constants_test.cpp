#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

using BroadcastUniformConstants = GraphTest;

TEST_F(BroadcastUniformConstants, KeepsOneElementOnlyIfAllAreTheSame) {
  const ValueId x = input({100}, DType::i64);
  const ValueId uniform = twos({100}, DType::i64);
  const ValueId varied = build.constant(ops::arange(100));
  kinds_after({broadcast_uniform_constants}, {add(x, uniform), add(x, varied)});
  EXPECT_EQ(graph.constant(uniform).strides(), Dims{0});
  EXPECT_EQ(ops::to_ints(graph.constant(uniform)), std::vector<std::int64_t>(100, 2));
  EXPECT_EQ(graph.constant(varied).strides(), Dims{1});
}

}  // namespace

}  // namespace anybf16::graph
