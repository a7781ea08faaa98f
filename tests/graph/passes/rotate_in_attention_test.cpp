#include "core/backend.hpp"
#include "graph/fixture.hpp"

namespace anybf16::graph {
namespace {

class RotateInAttention : public GraphTest {
 protected:
  std::string kinds_on_a_device(bool has_same_angles) {
    Backend device({});
    device.add<primitive::PagedAttention>({"pages", "", nullptr});
    const ContextScope scope({.backend = &device});
    const auto heads = [&](std::int64_t count) { return input({1, count, -1, 16}); };
    const ValueId cosines = heads(1);
    const ValueId sines = heads(1);
    const ValueId queries = node(SpelledRotate{}, {heads(4), cosines, sines});
    const ValueId keys =
        node(SpelledRotate{}, {heads(2), has_same_angles ? cosines : heads(1), sines});
    return kinds_after({rotate_in_attention}, {node(Attention{}, {queries, keys, heads(2)})});
  }
};

TEST_F(RotateInAttention, MakesOneNode) { EXPECT_EQ(kinds_on_a_device(true), "attention"); }

TEST_F(RotateInAttention, LeavesRotationsByDifferentAngles) {
  EXPECT_EQ(kinds_on_a_device(false), "spelled_rotate spelled_rotate attention");
}

}  // namespace
}  // namespace anybf16::graph
