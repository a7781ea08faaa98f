// Matrix products, and the determinant.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "frontends/onnx/operators.hpp"
#include "ops/einsum.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::onnx_import {
namespace {

void matmul(Builder& n) { n.compute(graph::Matmul{}); }

ValueId transposed_if(Builder& n, const std::string& flag, ValueId x) {
  return n.flag(flag) ? n.call({x}, n.type_of(x), graph::Transpose{Dims{1, 0}}) : x;
}

void gemm(Builder& n) {
  const Values inputs{transposed_if(n, "transA", n.input(0)),
                      transposed_if(n, "transB", n.input(1)), n.input(2)};
  n.set_output(n.call(inputs, n.dtype(), graph::Gemm{n.real("alpha"), n.real("beta")}));
}

void einsum(Builder& n) {
  n.compute([equation = n.get<std::string>("equation")](const Call& in) {
    return ops::einsum(equation, in.inputs());
  });
}

/// By elimination with the largest pivot of each column. It spoils the matrix.
double determinant_of(double* matrix, std::int64_t side) {
  double product = 1;
  for (std::int64_t column = 0; column < side; ++column) {
    double* top = matrix + column * side;
    double* best = top;
    for (double* row = top; row < matrix + side * side; row += side) {
      if (std::abs(row[column]) > std::abs(best[column]) || std::isnan(row[column])) best = row;
    }
    if (best[column] == 0) return 0;
    if (best != top) std::swap_ranges(top, top + side, best);
    product *= best != top ? -top[column] : top[column];
    for (double* row = top + side; row < matrix + side * side; row += side) {
      const double factor = row[column] / top[column];
      for (std::int64_t i = column + 1; i < side; ++i) row[i] -= factor * top[i];
    }
    if (column % 16 == 15) Interruptible::poll();
  }
  return product;
}

/// On the host, in f64.
void det(Builder& n) {
  n.compute([](const Call& in) {
    require(in[0].rank() >= 2 && in[0].shape(-1) == in[0].shape(-2),
            "expected square matrices, got {}", in[0]);
    const ContextScope scope(on_cpu());
    const Tensor matrices = ops::copy(ops::on_host(in[0], DType::f64));
    const std::int64_t side = in[0].shape(-1);
    const Tensor results = Tensor::empty(DType::f64, in[0].shape().first(in[0].rank() - 2));
    for (std::int64_t i = 0; i < results.size(); ++i)
      results.data<double>()[i] = determinant_of(matrices.data<double>() + i * side * side, side);
    // Adding zero gives a NaN the one form that all results have.
    return ops::map([&](Expr x) { return cast(x + -0.0, in[0].dtype()); }, results);
  });
}

}  // namespace

Operators matrix_operators() {
  static constexpr Operator rows[] = {
      {"Det", 11, det},
      {"Einsum", 12, einsum},
      {"Gemm", 7, gemm},
      {"MatMul", 1, matmul},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
