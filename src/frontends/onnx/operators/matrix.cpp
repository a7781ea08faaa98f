// Matrix products.
#include <cstdint>

#include "frontends/onnx/operators.hpp"
#include "ops/einsum.hpp"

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
