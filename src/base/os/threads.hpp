// Threads and processes.
#pragma once

#include <functional>

namespace anybf16::os {

/// Runs `work` on a new thread that takes no signals, may use all of the process's CPUs, and is
/// never joined. Returns false if the system has no thread to spare.
bool start_background_thread(std::function<void()> work);

/// What to call around each fork of the process. Any may be null.
struct ForkHandlers {
  void (*before)() = nullptr;
  void (*in_parent)() = nullptr;
  void (*in_child)() = nullptr;
};

void on_fork(const ForkHandlers& handlers);

}  // namespace anybf16::os
