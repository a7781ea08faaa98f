#include "core/containers.hpp"

#include <cstddef>
#include <memory>

#include "base/check.hpp"
#include "core/host_memory.hpp"

namespace anybf16 {
namespace {

/// Code that does not know of containers sees an empty tensor in main memory.
struct Container : Buffer {
  Container() {
    static std::max_align_t nothing;
    host_ = reinterpret_cast<std::byte*>(&nothing);
    owned_ = true;
  }
};

struct NoValue final : Container {};

struct Sequence final : Container {
  mutable std::vector<Tensor> items;
};

std::vector<Tensor>& list_of(const Tensor& sequence) {
  require(is_sequence(sequence), "expected a sequence, got {}", sequence);
  return static_cast<const Sequence*>(sequence.buffer())->items;
}

void require_item(const Tensor& item, DType dtype) {
  require(item && !is_container(item) && item.dtype() == dtype, "a sequence of {} cannot hold {}",
          dtype, item);
}

Tensor unshared(Tensor sequence) {
  const std::vector<Tensor>& items = list_of(sequence);
  return sequence.is_sole_owner() ? std::move(sequence) : make_sequence(sequence.dtype(), items);
}

/// `spare` is how many places after the last item are allowed.
std::int64_t place_in(const Tensor& sequence, std::int64_t position, std::int64_t spare = 0) {
  const std::int64_t length = std::ssize(list_of(sequence));
  require(position >= -length && position < length + spare,
          "position {} is out of range for a sequence of {}", position, length);
  return position < 0 ? position + length : position;
}

}  // namespace

Tensor make_sequence(DType dtype, std::vector<Tensor> items) {
  for (const Tensor& item : items) require_item(item, dtype);
  auto sequence = std::make_shared<Sequence>();
  sequence->items = std::move(items);
  return {std::move(sequence), dtype, {0}};
}

bool is_sequence(const Tensor& x) { return dynamic_cast<const Sequence*>(x.buffer()) != nullptr; }

std::span<const Tensor> items_of(const Tensor& sequence) { return list_of(sequence); }

Tensor empty_optional(DType dtype) { return {std::make_shared<NoValue>(), dtype, {0}}; }

bool is_empty_optional(const Tensor& x) {
  return dynamic_cast<const NoValue*>(x.buffer()) != nullptr;
}

Tensor with_item(Tensor sequence, std::int64_t position, const Tensor& item) {
  require_item(item, sequence.dtype());
  sequence = unshared(std::move(sequence));
  std::vector<Tensor>& items = list_of(sequence);
  require_memory(2 * std::ssize(items) * std::int64_t{sizeof(Tensor)});
  items.insert(items.begin() + place_in(sequence, position, 1), item);
  return sequence;
}

Tensor without_item(Tensor sequence, std::int64_t position) {
  sequence = unshared(std::move(sequence));
  list_of(sequence).erase(list_of(sequence).begin() + place_in(sequence, position));
  return sequence;
}

const Tensor& item_at(const Tensor& sequence, std::int64_t position) {
  return list_of(sequence)[place_in(sequence, position)];
}

}  // namespace anybf16
