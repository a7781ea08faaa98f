#include "core/arena.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/shapes.hpp"

namespace anybf16 {
namespace {

using Block = ArenaLayout::Block;

/// Laying out takes time in the square of the blocks, so later ones stay outside.
constexpr std::size_t most_blocks = 4096;
constexpr std::int64_t alignment = 64;

class ArenaBuffer final : public Buffer {
 public:
  ArenaBuffer(std::shared_ptr<HostBuffer> memory, std::int64_t offset)
      : memory_(std::move(memory)) {
    host_ = memory_->host() + offset;
    owned_ = true;
  }

 private:
  std::shared_ptr<HostBuffer> memory_;
};

std::int64_t end_of(const Block& block) { return block.offset + round_up(block.bytes, alignment); }

}  // namespace

Arena::Arena(std::shared_ptr<const ArenaLayout> layout)
    : layout_(std::move(layout)), memory_(std::make_shared<HostBuffer>(layout_->bytes)) {}

std::shared_ptr<Buffer> Arena::allocate(std::int64_t bytes) {
  if (layout_ == nullptr) return record(bytes);
  const std::size_t index = next_++;
  const Block* block = index < layout_->blocks.size() ? &layout_->blocks[index] : nullptr;
  if (block == nullptr || block->offset == ArenaLayout::outside || bytes > block->bytes ||
      !is_free(*block))
    return std::make_shared<HostBuffer>(bytes);
  auto buffer = std::make_shared<ArenaBuffer>(memory_, block->offset);
  live_.push_back({buffer, index});
  return buffer;
}

bool Arena::is_free(const Block& block) {
  std::erase_if(live_, [](const Live& live) { return live.buffer.expired(); });
  return std::ranges::none_of(live_, [&](const Live& live) {
    const Block& other = layout_->blocks[live.block];
    return other.offset < end_of(block) && block.offset < end_of(other);
  });
}

std::shared_ptr<Buffer> Arena::record(std::int64_t bytes) {
  auto buffer = std::make_shared<HostBuffer>(bytes);
  if (recorded_.size() == most_blocks) return buffer;
  record_ends();
  live_.push_back({buffer, recorded_.size()});
  recorded_.push_back({bytes});
  return buffer;
}

void Arena::record_ends() {
  std::erase_if(live_, [&](const Live& live) {
    const bool ended = live.buffer.expired();
    if (ended) recorded_[live.block].end = std::ssize(recorded_);
    return ended;
  });
}

/// The largest blocks first, each at the lowest offset that is free for all its life.
ArenaLayout Arena::lay_out() {
  record_ends();
  ArenaLayout layout{std::move(recorded_)};
  std::vector<Block>& blocks = layout.blocks;
  std::vector<std::int64_t> by_size(blocks.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::stable_sort(by_size, std::greater(), [&](auto i) { return blocks[i].bytes; });

  std::vector<std::int64_t> by_offset;
  for (const std::int64_t i : by_size) {
    Block& block = blocks[i];
    if (block.end == INT64_MAX) continue;
    block.offset = 0;
    for (const std::int64_t j : by_offset) {
      if (j >= block.end || i >= blocks[j].end) continue;
      if (end_of(block) <= blocks[j].offset) break;
      block.offset = std::max(block.offset, end_of(blocks[j]));
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, block.offset, {},
                                              [&](auto j) { return blocks[j].offset; }),
                     i);
    layout.bytes = std::max(layout.bytes, end_of(block));
  }
  return layout;
}

}  // namespace anybf16
