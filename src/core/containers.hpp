// What the runtime needs of sequences and empty optionals, beyond their public interface.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "anybf16/sequence.hpp"

namespace anybf16 {

inline bool is_container(const Tensor& x) {
  return x.size() == 0 && (is_sequence(x) || is_empty_optional(x));
}

// These two change the sequence in place if nothing else refers to it. A position may count from
// the end.
Tensor with_item(Tensor sequence, std::int64_t position, const Tensor& item);
Tensor without_item(Tensor sequence, std::int64_t position);

const Tensor& item_at(const Tensor& sequence, std::int64_t position);

/// `change(x)` for a tensor, and the same for each item of a sequence. `change` never gets an item
/// as its sole owner, since others may share the sequence.
template <class Change>
Tensor with_each_tensor(Tensor x, const Change& change) {
  if (!is_container(x)) return change(std::move(x));
  if (is_empty_optional(x)) return x;
  std::vector<Tensor> items;
  for (const Tensor& item : items_of(x)) items.push_back(change(Tensor(item)));
  return make_sequence(x.dtype(), std::move(items));
}

}  // namespace anybf16
