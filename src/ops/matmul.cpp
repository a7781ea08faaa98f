#include "ops/matmul.hpp"

#include "core/element.hpp"
#include "core/shapes.hpp"
#include "ops/destination.hpp"
#include "ops/devices.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::ops {
namespace {

/// Packing transposes in squares, which fewer terms than this would not fill.
constexpr std::int64_t few_terms = 16;
constexpr std::int64_t many_rows = 16;
constexpr std::int64_t many_columns = 1024;

/// Whether the rows of a product by a k by n matrix are too short for the kernels' tiles.
bool is_narrow(std::int64_t k, std::int64_t n) { return n <= (k < few_terms ? 24 : 8); }

Tensor with_batch(const Tensor& x, const Dims& batch) {
  return x.broadcast_to(batch + x.shape().from(x.rank() - 2));
}

Tensor transposed(const Tensor& x) { return x.move_axis(-1, -2); }

/// Both operands have two axes or more.
Tensor multiply_matrices(const Tensor& a, const Tensor& b, DType dtype, const Tensor& bias,
                         const Tensor& memory) {
  const Dims batch = broadcast_shapes(batch_of(a), batch_of(b));
  const std::int64_t k = a.shape(-1);
  const std::int64_t n = b.shape(-1);
  const Dims shape = batch + Dims{a.shape(-2), n};
  if (k == 0 || element_count(shape) == 0) {
    return convert(bias ? bias : scalar(0, dtype), dtype).broadcast_to(shape);
  }
  // A tile has many columns, and a few would waste the rest. The terms come in the same order.
  if (is_narrow(k, n) && a.shape(-2) >= (n == 1 ? 2 : std::max(many_rows, 4 * n)) &&
      !is_packed(b)) {
    const Tensor columns = k < few_terms ? contiguous(transposed(a)) : transposed(a);
    if (!bias)
      return transposed(
          multiply_matrices(transposed(b), columns, dtype, {}, n == 1 ? memory : Tensor()));
    return map([&](Expr sum, Expr addend) { return cast(sum + addend, dtype); },
               transposed(multiply_matrices(transposed(b), columns, bias.dtype(), {}, {})), bias);
  }

  const Tensor left = as_left_operand(a);
  const bool has_short_columns = k < few_terms && !is_packed(b) && n >= many_columns;
  const Tensor right = as_right_operand(has_short_columns && b.stride(-2) == 1 ? contiguous(b) : b);
  const Tensor out = allocate_in(memory, is_float(dtype) ? dtype : accumulator_type(dtype), shape);
  if (b.size() == k * n) {  // One right operand for the whole batch: one tall product.
    launch(primitive::Matmul{
        flatten(left, a.rank() - 1),
        is_packed(right) ? right : right.as_strided({k, n}, right.strides().from(b.rank() - 2)),
        bias, flatten(out, out.rank() - 1)});
  } else {
    launch(primitive::Matmul{with_batch(left, batch), with_batch(right, batch), bias, out});
  }
  return convert(out, dtype);
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, DType dtype, const Tensor& bias,
              const Tensor& memory) {
  require(a.rank() > 0 && b.rank() > 0 && a.shape(-1) == b.shape(b.rank() == 1 ? 0 : -2),
          "cannot multiply {} by {}: the inner extents differ", a, b);
  require_contractible(a, b, dtype);
  if (a.rank() == 1) return matmul(a.unsqueeze(0), b, dtype, bias).at(b.rank() == 1 ? -1 : -2, 0);
  if (b.rank() == 1) return matmul(a, b.unsqueeze(1), dtype, bias).at(-1, 0);
  return multiply_matrices(a, b, dtype, as_bias(bias, b.shape(-1), dtype), memory);
}

Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias, const Epilogue& epilogue) {
  const bool is_one_product = epilogue.program != nullptr && a.rank() >= 2 && b.rank() == 2 &&
                              a.shape(-1) == b.shape(0) && b.size() > 0 &&
                              !is_narrow(b.shape(0), b.shape(1));
  if (is_one_product) {
    require_contractible(a, b, a.dtype());
    const int last = a.rank() - 1;
    const Fusion fusion(epilogue, a.dtype(), a.shape().first(last) + Dims{b.shape(1)}, last);
    if (fusion && fusion.try_launch(primitive::Matmul{
                      flatten(as_left_operand(a), last), as_right_operand(b),
                      as_bias(bias, b.shape(1), a.dtype()), flatten(fusion.out(), last)}))
      return fusion.out();
  }
  return epilogue.apply(matmul(a, b, a.dtype(), bias));
}

Tensor pack_matrix(const Tensor& b) {
  if (b.rank() != 2 || is_narrow(b.shape(0), b.shape(1))) return b;
  return pack_weights(b, true);
}

Tensor pack_for_loop(const Tensor& b) {
  if (current_backend().memory() != nullptr || b.size() == 0 ||
      (b.dtype() != DType::bf16 && b.dtype() != DType::f32))
    return b;
  Tensor packed;
  launch(primitive::PackWeights{as_right_operand(b), false, packed});
  return packed;
}

Tensor as_left_operand(const Tensor& a) {
  const Tensor left = is_float(a.dtype()) ? a : widen(a);
  return left.stride(-1) != 1 && left.shape(-1) > 1 ? copy(left) : left;
}

void require_contractible(const Tensor& a, const Tensor& b, DType dtype) {
  const DType wide = accumulator_type(dtype);
  require(accumulator_type(a.dtype()) == wide && accumulator_type(b.dtype()) == wide &&
              dtype != DType::boolean,
          "cannot multiply {} by {}: the types do not suit", a, b);
}

Tensor as_right_operand(const Tensor& b) {
  if (is_packed(b)) return b;
  const Tensor right = is_float(b.dtype()) ? b : widen(b);
  const bool by_rows = right.stride(-1) == 1 || right.shape(-1) == 1;
  const bool by_columns = right.stride(-2) == 1 && size_of(right.dtype()) < 8;
  return by_rows || by_columns ? right : copy(right);
}

Tensor as_bias(const Tensor& bias, std::int64_t n, DType dtype) {
  if (!bias) return bias;
  require(bias.shape() == Dims{n}, "the bias is {}, but there are {} output channels", bias, n);
  return contiguous(convert(bias, accumulator_type(dtype)));
}

Tensor pack_weights(const Tensor& weights, bool read_once) {
  if (weights.dtype() != DType::bf16 || weights.size() == 0) return weights;
  Tensor packed;
  launch(primitive::PackWeights{as_right_operand(weights), read_once, packed});
  return packed;
}

}  // namespace anybf16::ops
