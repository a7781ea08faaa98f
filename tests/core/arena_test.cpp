#include "core/arena.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace anybf16 {
namespace {

constexpr std::int64_t block_bytes = 64 << 10;

TEST(Arena, AChainTakesTwoBlocksAndItsOutputStaysOutside) {
  Arena arena;
  std::shared_ptr<Buffer> last;
  for (int i = 0; i < 10; ++i) last = arena.allocate(block_bytes);
  const ArenaLayout layout = arena.lay_out();
  EXPECT_EQ(layout.bytes, 2 * block_bytes);
  EXPECT_EQ(layout.blocks.back().offset, ArenaLayout::outside);
}

/// Allocates and frees as `seed` says. Each buffer must keep what was written to it.
void use_at_random(Arena& arena, unsigned seed) {
  struct Held {
    std::shared_ptr<Buffer> buffer;
    std::int64_t bytes = 0;
    std::byte mark{};
  };
  std::minstd_rand random(seed);
  std::vector<Held> places(6);
  for (int i = 0; i < 100; ++i) {
    const std::int64_t bytes = block_bytes + random() % 4 * 1000;
    Held next{arena.allocate(bytes), bytes, static_cast<std::byte>(i)};
    std::fill_n(next.buffer->host(), bytes, next.mark);
    Held& old = places[random() % places.size()];
    if (old.buffer != nullptr) {
      ASSERT_EQ(std::count(old.buffer->host(), old.buffer->host() + old.bytes, old.mark),
                old.bytes);
    }
    old = std::move(next);
  }
}

TEST(Arena, NoBuffersOverlapEvenInARunThatDepartsFromTheLayout) {
  Arena first;
  use_at_random(first, 1);
  const auto layout = std::make_shared<ArenaLayout>(first.lay_out());
  for (const unsigned seed : {1, 2, 3}) {
    Arena arena(layout);
    use_at_random(arena, seed);
  }
}

}  // namespace

}  // namespace anybf16
