// The Gemma families.
#pragma once

#include "frontends/checkpoint/architecture.hpp"

namespace anybf16::checkpoint {

Architecture gemma2(const Config& config);
Architecture gemma3(const Config& config);
Architecture gemma4(const Config& config);

}  // namespace anybf16::checkpoint
