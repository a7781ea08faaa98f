#include "backends/gpu/check/cases.hpp"

#include <cstring>
#include <random>

#include "core/element.hpp"

namespace anybf16::gpu {

Tensor sample(DType dtype, const Dims& shape, int seed) {
  Tensor x = Tensor::empty(dtype, shape);
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> values(is_float(dtype) ? -4 : 1, is_float(dtype) ? 4 : 10);
  for (std::int64_t i = 0; i < x.size(); ++i) {
    const double value = values(random);
    const std::uint64_t bits = dtype == DType::boolean ? value > 5 : encode(value, dtype);
    std::memcpy(x.data() + i * size_of(dtype), &bits, size_of(dtype));
  }
  return x;
}

Tensor placed(const Backend& backend, const Tensor& x) {
  return backend.memory() != nullptr ? backend.memory()->upload(x) : x;
}

Tensor unwritten(const Backend& backend, DType dtype, const Dims& shape) {
  constexpr int pattern = 0xa5;
  const Tensor x = Tensor::empty(dtype, shape);
  std::memset(x.data(), pattern, x.bytes());
  return placed(backend, x);
}

std::vector<Case> first_use_cases() {
  std::vector cases{bf16_arithmetic_case()};
  add_primitive_cases(DType::bf16, cases);
  return cases;
}

std::vector<Case> all_cases(const Aspects& aspects) {
  std::vector cases{bf16_arithmetic_case()};
  for (const DType dtype : all_dtypes) {
    if (dtype == DType::f64 && !aspects.f64) continue;
    add_primitive_cases(dtype, cases);
    add_cast_case(dtype, cases);
    if (dtype == arithmetic_type(dtype)) add_function_cases(dtype, cases);
  }
  add_size_cases(cases);
  return cases;
}

}  // namespace anybf16::gpu
