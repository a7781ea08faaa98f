#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "core/optional_primitives.hpp"

namespace anybf16::ops {

/// The pages in which one layer keeps the keys and values of all texts, on the current device. A
/// kernel can reach only the buffers that it is given, so they are one tensor, which grows.
class KeyPool {
 public:
  KeyPool(std::int64_t heads, std::int64_t head_size);

  /// A page that is free again once the block is gone, on any thread. It starts as a copy of
  /// `original`, if there is one.
  std::shared_ptr<primitive::KeyBlock> take(const primitive::KeyBlock* original);

  // As in primitive::KeyPages. They are replaced when the pool grows.
  const Tensor& keys() const { return keys_; }
  const Tensor& values() const { return values_; }

  std::int64_t pages() const { return keys_ ? keys_.shape(0) : 0; }

 private:
  struct FreePages {
    std::mutex mutex;
    std::vector<std::int64_t> numbers;
  };

  void grow();

  std::int64_t heads_;
  std::int64_t size_;
  Tensor keys_;
  Tensor values_;
  std::shared_ptr<FreePages> free_ = std::make_shared<FreePages>();
};

}  // namespace anybf16::ops
