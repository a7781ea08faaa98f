// Matrix products.
#include <algorithm>
#include <array>
#include <cstdint>

#include "core/element.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/einsum.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/matmul.hpp"

namespace anybf16::onnx_import {
namespace {

graph::Packing matrix_packing(bool plain) {
  return {.form = "matrix", .pack = ops::pack_matrix, .is_plain_product = plain};
}

void matmul(Builder& n) {
  const auto function = [](const Call& in) { return ops::matmul(in[0], in[1], in[0].dtype()); };
  n.set_output(
      n.call({n.input(0), n.stored_weights(1)}, n.dtype(), function, matrix_packing(true)));
}

ValueId transposed_if(Builder& n, const std::string& flag, ValueId x) {
  if (!n.flag(flag)) return x;
  return n.call({x}, n.type_of(x), [](const Call& in) { return in[0].transpose({1, 0}); });
}

/// alpha * a @ b + beta * c, where `c` is optional.
Tensor scaled_product(const Tensor& a, const Tensor& b, const Tensor& c, double alpha,
                      double beta) {
  const DType wide = accumulator_type(a.dtype());
  const DType working = is_float(wide) ? wide : DType::f64;
  const auto formula = [&](Expr product, Expr addend) {
    const Expr scaled = cast(product, working) * alpha;
    return cast(c ? scaled + cast(addend, working) * beta : scaled, a.dtype());
  };
  Tensor out = ops::allocate(a.dtype(), {a.shape(0), b.shape(1)});
  const Tensor addends = (c ? c : ops::scalar(0, wide)).broadcast_to(out.shape());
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
    const Tensor operands[] = {ops::matmul(rows(a), b, wide), rows(addends)};
    ops::evaluate_into(program, std::array{operands, operands + 1}, rows(out));
    first += step;
  } while (first < a.shape(0));
  return out;
}

void gemm(Builder& n) {
  const auto function = [alpha = n.real("alpha"), beta = n.real("beta")](const Call& in) {
    require(in[0].rank() == 2 && in[1].rank() == 2, "expected matrices, got {} and {}", in[0],
            in[1]);
    const DType dtype = in[0].dtype();
    const Tensor& c = beta != 0 ? in[2] : Call::omitted;
    if (alpha == 1 && (!c || (beta == 1 && c.shape() == Dims{in[1].shape(1)}))) {
      return ops::matmul(in[0], in[1], dtype, c);
    }
    return scaled_product(in[0], in[1], c, alpha, beta);
  };
  const Values inputs{transposed_if(n, "transA", n.input(0)),
                      transposed_if(n, "transB", n.stored_weights(1)), n.input(2)};
  n.set_output(n.call(inputs, n.dtype(), function, matrix_packing(false)));
}

void einsum(Builder& n) {
  n.compute([equation = n.get<std::string>("equation")](const Call& in) {
    return ops::einsum(equation, in.inputs());
  });
}

}  // namespace

Operators matrix_operators() {
  static constexpr Operator rows[] = {
      {"Einsum", 12, einsum},
      {"Gemm", 7, gemm},
      {"MatMul", 1, matmul},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
