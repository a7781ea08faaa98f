#include "base/os/threads.hpp"

#include <pthread.h>

#include <csignal>
#include <system_error>
#include <thread>
#include <utility>

#include "base/os/limits.hpp"

namespace anybf16::os {

bool start_background_thread(std::function<void()> work) {
  // A new thread inherits its creator's mask, and signals are for the program's own threads.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  bool started = true;
  try {
    std::thread thread([work = std::move(work)] {
      pthread_setname_np(pthread_self(), "anybf16");
      work();
    });
    unpin(thread.native_handle());
    thread.detach();
  } catch (const std::system_error&) {
    started = false;
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return started;
}

void on_fork(const ForkHandlers& handlers) {
  pthread_atfork(handlers.before, handlers.in_parent, handlers.in_child);
}

}  // namespace anybf16::os
