#pragma once

#include <cstdint>

#include "backends/cpu/runtime/loop.hpp"

namespace anybf16::cpu {

/// Copies `rows` by `columns` elements of `element_size` bytes between any two layouts.
void copy_plane(int element_size, const Plane& from, const Plane& to, std::int64_t rows,
                std::int64_t columns);

}  // namespace anybf16::cpu
