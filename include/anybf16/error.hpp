#pragma once

#include <stdexcept>

namespace anybf16 {

#pragma GCC visibility push(default)

/// The base of every exception that anybf16 throws. The message names the thing and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

#pragma GCC visibility pop

}  // namespace anybf16
