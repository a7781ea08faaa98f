// Stopping long work from outside.
#pragma once

#include <cstdint>
#include <functional>

#include "anybf16/error.hpp"

namespace anybf16 {

#pragma GCC visibility push(default)

class Interrupted : public Error {
 public:
  Interrupted() : Error("interrupted") {}
};

/// While it lives, this thread's runs and array functions ask `should_stop` about ten times a
/// second, and throw Interrupted once it says yes.
class Interruptible {
 public:
  explicit Interruptible(std::function<bool()> should_stop);
  ~Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;

  /// What long work calls between its steps. It takes a few nanoseconds.
  static void poll();

 private:
  std::function<bool()> should_stop_;
  Interruptible* previous_;
  std::int64_t due_ = 0;  // In nanoseconds. Zero until the first poll, to keep short calls cheap.
};

#pragma GCC visibility pop

}  // namespace anybf16
