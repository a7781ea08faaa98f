#include "backends/cpu/runtime/scratch.hpp"

#include <gtest/gtest.h>

namespace anybf16::cpu {
namespace {

TEST(Scratch, AnInnerOneLiesAfterTheOuterAndGivesItsMemoryBack) {
  const Scratch outer{100, 1000};
  const std::byte* first = Scratch{64}.region(0);
  EXPECT_GE(first, outer.region(1) + 1000);
  EXPECT_EQ(Scratch{64}.region(0), first);
}

}  // namespace

}  // namespace anybf16::cpu
