#include "ops/key_pool.hpp"

#include <algorithm>

#include "core/shapes.hpp"
#include "ops/devices.hpp"
#include "ops/movement.hpp"

namespace anybf16::ops {

using primitive::KeyBlock;
using primitive::KeyPages;

KeyPool::KeyPool(std::int64_t heads, std::int64_t head_size)
    : heads_(heads), size_(round_up(head_size, KeyPages::run)) {}

std::shared_ptr<KeyBlock> KeyPool::take(const KeyBlock* original) {
  std::unique_lock lock(free_->mutex);
  if (free_->numbers.empty()) grow();
  const std::int64_t page = free_->numbers.back();
  free_->numbers.pop_back();
  lock.unlock();
  std::shared_ptr<KeyBlock> block(new KeyBlock{{}, {}, page}, [free = free_](const KeyBlock* gone) {
    const std::scoped_lock giving_back(free->mutex);
    free->numbers.push_back(gone->page);
    delete gone;
  });
  if (original == nullptr) return block;
  for (const Tensor* x : {&keys_, &values_}) copy_into(x->at(0, original->page), x->at(0, page));
  return block;
}

void KeyPool::grow() {
  // By a quarter, so that little is spare, and yet each page is copied only a few times.
  constexpr std::int64_t least_growth = 4;
  const std::int64_t before = pages();
  const std::int64_t count = before + std::max(before / 4, least_growth);
  constexpr std::int64_t run = KeyPages::run;
  const Tensor keys = allocate(DType::bf16, {count, heads_, size_ / run, KeyBlock::tokens, run});
  const Tensor values = allocate(DType::bf16, {count, heads_, KeyBlock::tokens / run, size_, run});
  if (before > 0) {
    copy_into(keys_, keys.slice(0, 0, before));
    copy_into(values_, values.slice(0, 0, before));
  }
  free_->numbers.reserve(count);  // So that giving a page back cannot throw.
  keys_ = keys;
  values_ = values;
  for (std::int64_t page = count; page-- > before;) free_->numbers.push_back(page);
}

}  // namespace anybf16::ops
