#include "graph/print.hpp"
#include "graph/fixture.hpp"
#include "graph/prepare.hpp"

namespace anybf16::graph {
namespace {

using PrintTest = GraphTest;

TEST_F(PrintTest, ShowsEachNodeWithWhatIsKnownOfItsResult) {
  const ValueId product = node(Matmul{}, {input({-1, 64}), twos({64, 32})});
  graph.outputs = {node(Reshape{}, {unary(Op::gelu, product), list({0, 4, -1})})};
  prepare(graph, {});
  EXPECT_EQ(to_string(graph),
            "graph(%0)\n"
            "  %3 = matmul(%0, constant bfloat16[64,32] in panels) then gelu : bfloat16[s0,32]\n"
            "  %5 = reshape(%3, [0,4,-1]) : bfloat16[s0,4,8]\n"
            "  return %5");
}

}  // namespace

}  // namespace anybf16::graph
