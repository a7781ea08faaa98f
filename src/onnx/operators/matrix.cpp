// Matrix products.
#include <cstdint>

#include "core/element.hpp"
#include "onnx/operators.hpp"
#include "ops/einsum.hpp"
#include "ops/elementwise.hpp"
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

void gemm(Builder& n) {
  const auto function = [alpha = n.real("alpha"), beta = n.real("beta")](const Call& in) {
    require(in[0].rank() == 2 && in[1].rank() == 2, "expected matrices, got {} and {}", in[0],
            in[1]);
    const DType dtype = in[0].dtype();
    const Tensor& c = beta != 0 ? in[2] : Call::omitted;
    if (alpha == 1 && (!c || (beta == 1 && c.shape() == Dims{in[1].shape(1)}))) {
      return ops::matmul(in[0], in[1], dtype, c);
    }
    const Tensor product = ops::matmul(in[0], in[1], accumulator_type(dtype));
    const DType working = is_float(dtype) ? product.dtype() : DType::f64;
    if (!c) return ops::map([&](Expr p) { return cast(cast(p, working) * alpha, dtype); }, product);
    const auto formula = [&](Expr p, Expr addend) {
      return cast(cast(p, working) * alpha + cast(addend, working) * beta, dtype);
    };
    return ops::map(formula, product, c.broadcast_to(product.shape()));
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
