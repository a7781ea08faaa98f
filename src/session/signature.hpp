// A model's inputs, and the check of what is fed to them.
#pragma once

#include <vector>

#include "anybf16/session.hpp"

namespace anybf16 {

struct Signature {
  std::vector<TensorInfo> required;
  /// Inputs that have an initializer, and those initializers.
  std::vector<TensorInfo> optional;
  std::vector<Tensor> defaults;

  /// The required inputs and then the optional ones. Throws if a feed is unknown, missing or wrong.
  std::vector<Tensor> bind(const Feeds& feeds) const;
};

}  // namespace anybf16
