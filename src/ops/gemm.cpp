#include <algorithm>
#include <array>

#include "core/element.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/matmul.hpp"

namespace anybf16::ops {
namespace {

/// alpha * a @ b + beta * c, where `c` is optional.
Tensor scaled_product(const Tensor& a, const Tensor& b, const Tensor& c, double alpha,
                      double beta) {
  const DType wide = accumulator_type(a.dtype());
  const DType working = is_float(wide) ? wide : DType::f64;
  const auto formula = [&](Expr product, Expr addend) {
    const Expr scaled = cast(product, working) * alpha;
    return cast(c ? scaled + cast(addend, working) * beta : scaled, a.dtype());
  };
  Tensor out = allocate(a.dtype(), {a.shape(0), b.shape(1)});
  const Tensor addends = (c ? c : scalar(0, wide)).broadcast_to(out.shape());
  const Program program = make_program(formula, wide, addends.dtype());
  // With few terms the time goes on the passes over the product, so pieces of it stay in cache.
  constexpr std::int64_t few_terms = 64;
  constexpr std::int64_t piece_elements = 64 << 10;
  constexpr std::int64_t least_rows = 24;
  const std::int64_t step = a.shape(1) <= few_terms
                                ? std::max(least_rows, piece_elements / (b.shape(1) + 1))
                                : a.shape(0);
  std::int64_t first = 0;
  do {
    const auto rows = [&](const Tensor& x) {
      return x.slice(0, first, std::min(step, a.shape(0) - first));
    };
    const Tensor operands[] = {matmul(rows(a), b, wide), rows(addends)};
    evaluate_into(program, std::array{operands, operands + 1}, rows(out));
    first += step;
  } while (first < a.shape(0));
  return out;
}

}  // namespace

Tensor gemm(const Tensor& a, const Tensor& b, const Tensor& c, double alpha, double beta,
            const Epilogue& epilogue) {
  require(a.rank() == 2 && b.rank() == 2, "expected matrices, got {} and {}", a, b);
  if (c && beta == 0) return gemm(a, b, {}, alpha, beta, epilogue);
  if (alpha == 1 && (!c || (beta == 1 && c.shape() == Dims{b.shape(1)})))
    return matmul(a, b, c, epilogue);
  return epilogue.apply(scaled_product(a, b, c, alpha, beta));
}

}  // namespace anybf16::ops
