// Prints a hash of the result of every primitive on the CPU, so that two processors can be
// compared. f64 is left out, since its functions come from the C library.
#include <fmt/base.h>

#include <functional>
#include <string_view>

#include "ops/movement.hpp"
#include "works.hpp"

int main() {
  using namespace anybf16;
  for (const DType dtype : all_dtypes) {
    if (dtype == DType::f64) continue;
    for (const Work& work : works_on(dtype)) {
      const Tensor result = ops::contiguous(work.run());
      const std::string_view bytes(result.data<char>(), result.bytes());
      fmt::println("{:016x} {} of {}", std::hash<std::string_view>()(bytes), work.name,
                   name_of(dtype));
    }
  }
}
