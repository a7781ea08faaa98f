// Every primitive with every dtype that reaches it, as small pieces of work for any device.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "anybf16/tensor.hpp"

namespace anybf16 {

struct Work {
  std::string name;
  /// Runs in the current context. The same bits are expected of every device, unless they are f64.
  std::function<Tensor()> run;
};

std::vector<Work> works_on(DType dtype);

}  // namespace anybf16
