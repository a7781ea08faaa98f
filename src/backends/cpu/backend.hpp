#pragma once

#include "core/backend.hpp"

namespace anybf16::cpu {

/// Throws if ANYBF16_CPU_TARGET names an instruction set that this CPU lacks.
const Backend& backend();

}  // namespace anybf16::cpu
