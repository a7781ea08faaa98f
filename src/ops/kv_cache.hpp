#pragma once

#include <cstdint>

#include "anybf16/tensor.hpp"

namespace anybf16::ops {

/// The keys or the values of a text, with spare memory after them, so that adding a token copies
/// only that token. Only what lies past `length` is ever written, so no view of the contents can
/// see a change.
struct KvCache {
  Tensor storage;
  int axis = 0;  ///< That of the tokens.
  std::int64_t length = 0;

  Tensor contents() const { return storage.slice(axis, 0, length); }
  std::int64_t spare() const { return storage.shape(axis) - length; }

  /// Whether `x` is the same view as `contents()`.
  bool holds(const Tensor& x) const {
    if (x.buffer() != storage.buffer()) return false;
    const Tensor all = contents();
    return x.dtype() == all.dtype() && x.offset() == all.offset() && x.shape() == all.shape() &&
           x.strides() == all.strides();
  }
};

}  // namespace anybf16::ops
