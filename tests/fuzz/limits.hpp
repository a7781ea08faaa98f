#pragma once

#include "anybf16/device.hpp"
#include "anybf16/interrupt.hpp"

namespace anybf16::fuzz {

/// Keeps one input's work small. What these two limits fail to stop, libFuzzer's own report.
class Limits {
 public:
  Limits() {
    set_num_threads(1);
    set_memory_limit(32 << 20);
  }

 private:
  Interruptible after_a_tenth_of_a_second_{[] { return true; }};
};

}  // namespace anybf16::fuzz
