#pragma once

#include <string_view>

#include "core/backend.hpp"

namespace anybf16::ops {

/// Throws if there is no such device.
const Backend& backend_named(std::string_view name);

/// That of the current context.
const Backend& current_backend();

template <class Primitive>
void launch(const Primitive& work) {
  current_backend().launch(work);
}

}  // namespace anybf16::ops
