// The threads that help with parallel loops.
#pragma once

#include "core/context.hpp"

namespace anybf16::cpu {

/// Calls `task(0)` on this thread, and meanwhile `task(1)` to `task(helpers)` on as many workers as
/// are free and get there in time. So `task(0)` must be able to do all the work, and must return
/// only when none is left to start. `task` must not throw.
void run_with_helpers(int helpers, const Task& task);

}  // namespace anybf16::cpu
