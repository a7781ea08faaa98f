#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

using PackWeights = GraphTest;

TEST_F(PackWeights, SharedWeightsArePackedOnceAndStayBf16) {
  const ValueId weights = twos({64, 64});
  kinds_after({pack_weights},
              {node(Matmul{}, {input({64}), weights}), node(Matmul{}, {input({64}), weights})});
  EXPECT_EQ(graph.nodes[0].inputs[1], graph.nodes[1].inputs[1]);
  const Tensor& packed = graph.constant(graph.nodes[0].inputs[1]);
  EXPECT_EQ(to_string(packed), "bfloat16[64,64]");
  EXPECT_EQ(packed.buffer()->format(), Buffer::Format::panels);
  EXPECT_TRUE(packed.strides().empty());
  EXPECT_FALSE(graph.constant(weights));
}

TEST_F(PackWeights, AnEmbeddingIsReadFromThePackedOutputMatrix) {
  const ValueId table = twos({100, 64});
  const ValueId rows = node(Gather{0}, {table, input({-1}, DType::i64)});
  const ValueId y = node(Matmul{}, {rows, node(Transpose{}, {table})});
  EXPECT_EQ(kinds_after({fold_constants, pack_weights}, {y}), "gather_columns matmul");
  EXPECT_FALSE(graph.constant(table));
}

}  // namespace

}  // namespace anybf16::graph
