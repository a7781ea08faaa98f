#pragma once

#include "anybf16/tensor.hpp"
#include "ops/epilogue.hpp"

namespace anybf16::ops {

/// a @ b + bias as in NumPy, rounded once to `dtype`. The operands may mix bf16, f16 and f32.
/// `bias` is optional, with one element for each column. If `memory` is given and is row-major, the
/// result may be put there. It has the result's shape, and overlaps no operand.
Tensor matmul(const Tensor& a, const Tensor& b, DType dtype, const Tensor& bias = {},
              const Tensor& memory = {});

/// The same in the type of `a`, and then `epilogue`.
Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias, const Epilogue& epilogue);

/// alpha * a @ b + beta * c on matrices, rounded once, and then `epilogue`. `c` is optional.
Tensor gemm(const Tensor& a, const Tensor& b, const Tensor& c, double alpha, double beta,
            const Epilogue& epilogue);

/// A constant `b` in the form that those are fastest with. Only they and `gather_columns` can read
/// the result.
Tensor pack_matrix(const Tensor& b);

/// The matrix `b` in the form that many products with it in a row are fastest with. Only `matmul`
/// can read the result.
Tensor pack_for_loop(const Tensor& b);

// What matmul, convolution and attention share.

/// The axes before those of the matrices.
inline Dims batch_of(const Tensor& x) { return x.shape().first(x.rank() - 2); }

/// Throws unless the types of `a`, `b` and the result have one accumulator type.
void require_contractible(const Tensor& a, const Tensor& b, DType dtype);

/// [..., m, k] in a type and a layout that the primitives take.
Tensor as_left_operand(const Tensor& a);

/// [..., k, n] in a type and a layout that the primitives take.
Tensor as_right_operand(const Tensor& b);

/// The optional `bias` as `n` contiguous accumulators of `dtype`.
Tensor as_bias(const Tensor& bias, std::int64_t n, DType dtype);

/// [k, n] or [groups, k, n] packed, if it is bf16 and not empty.
Tensor pack_weights(const Tensor& weights, bool read_once);

}  // namespace anybf16::ops
