// Array functions through C++, on one thread, beside Eigen's bfloat16. Both write to a given array.
#include <fmt/format.h>

#include <Eigen/Core>
#include <unsupported/Eigen/SpecialFunctions>

#include "anybf16/device.hpp"
#include "timing.hpp"

namespace {

using namespace anybf16;
using Array = Eigen::Map<Eigen::Array<Eigen::bfloat16, Eigen::Dynamic, 1>, Eigen::Aligned16>;

Array array_of(const Tensor& x) { return {x.data<Eigen::bfloat16>(), x.size()}; }

void compare(std::int64_t size) {
  const Tensor any = normal({size});
  const Tensor other = normal({size});
  const Tensor positive = abs(any);
  const Tensor unit = multiply(any, 0.125);
  const Tensor large = add(positive, 1);
  const Tensor out = Tensor::empty(DType::bf16, {size});
  Array result = array_of(out);
  const auto both = [&](std::string_view target, std::string_view name,
                        const std::function<void()>& ours, const std::function<void()>& theirs) {
    // Eigen's loop is inlined, so a call on a few elements only shows the cost of ours.
    report(size > 16 ? target : "", fmt::format("{}, {}, from C++", name, size), "Eigen",
           best_seconds(ours, 0.01), best_seconds(theirs, 0.01));
  };
#define UNARY(name, theirs, x) \
  both("Eigen", #name, [&] { name(x, out); }, [&] { result = array_of(x).theirs(); })
#define SAME(name, x) UNARY(name, name, x);
  // clang-format off
  SAME(exp, any) SAME(exp2, any) SAME(expm1, any) SAME(log, positive) SAME(log2, positive)
  SAME(log10, positive) SAME(log1p, positive) SAME(sin, any) SAME(cos, any) SAME(tan, any)
  SAME(asin, unit) SAME(acos, unit) SAME(atan, any) SAME(sinh, any) SAME(cosh, any) SAME(tanh, any)
  SAME(asinh, any) SAME(acosh, large) SAME(atanh, unit) SAME(erf, any) SAME(erfc, any)
  UNARY(sigmoid, logistic, any);
  // clang-format on
#undef SAME
#undef UNARY
  const Array x = array_of(any);
  const Array y = array_of(other);
  both(
      "Eigen", "pow", [&] { pow(positive, other, out); },
      [&] { result = array_of(positive).pow(y); });
  both("Eigen's others", "add", [&] { add(any, other, out); }, [&] { result = x + y; });
  both("Eigen's others", "multiply", [&] { multiply(any, other, out); }, [&] { result = x * y; });
  both("Eigen's others", "divide", [&] { divide(any, other, out); }, [&] { result = x / y; });
  both(
      "Eigen's others", "sqrt", [&] { sqrt(positive, out); },
      [&] { result = array_of(positive).sqrt(); });
  both("Eigen's others", "max", [&] { max(any); }, [&] { result[0] = x.maxCoeff(); });
}

}  // namespace

int main() {
  set_num_threads(1);
  std::random_device random;
  for (const std::int64_t size : {16u, 65536u, 20'000 + random() % 180'000}) compare(size);
}
