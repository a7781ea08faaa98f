#include "ops/quantized.hpp"

#include "core/element.hpp"
#include "core/shapes.hpp"
#include "ops/elementwise.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"

namespace anybf16::ops {
namespace {

constexpr std::int64_t strip = Quantization::strip_columns;

std::int64_t blocks_of(const Quantization& how) { return ceil_div(how.k, how.block); }

/// [columns, length, more...] as [strips, length, columns of a strip, more...].
Tensor in_strips(const Tensor& x) {
  const Dims none = Dims::filled(x.rank(), 0);
  Dims after = none;
  after[0] = round_up(x.shape(0), strip) - x.shape(0);
  const Tensor padded = pad(x, none, after);
  return contiguous(
      reshape(padded, Dims{padded.shape(0) / strip, strip} + x.shape().from(1)).move_axis(1, 2));
}

}  // namespace

Tensor arrange_quantized_weights(const Tensor& weights, const Quantization& how) {
  const std::int64_t words = blocks_of(how) * how.block * how.bits / 32;
  require(weights.dtype() == DType::u8 && weights.size() == element_count({how.n, words, 4}),
          "weights {} do not hold {} by {} values of {} bits in blocks of {}", weights, how.k,
          how.n, how.bits, how.block);
  return in_strips(reshape(weights, {how.n, words, 4}));
}

Tensor arrange_block_values(const Tensor& values, const Quantization& how) {
  const std::int64_t length =
      values.dtype() == DType::u8 ? ceil_div(blocks_of(how) * how.bits, 8) : blocks_of(how);
  require(values.size() == how.n * length, "{} does not have {} by {} elements", values, how.n,
          length);
  return in_strips(reshape(values, {how.n, length}));
}

Tensor quantized_matmul(const Tensor& a, const Tensor& weights, const Tensor& scales,
                        const Tensor& zeros, const Tensor& bias, const Quantization& how) {
  require(a.shape(-1) == how.k, "cannot multiply {} by weights of {} rows", a, how.k);
  for (const Tensor* x : {&a, &scales, zeros && zeros.dtype() != DType::u8 ? &zeros : &scales}) {
    require(accumulator_type(x->dtype()) == DType::f32,
            "expected bfloat16, float16 or float32, got {}", *x);
  }
  const Tensor rows = flatten(widen(a), a.rank() - 1);
  const Tensor out = allocate(a.dtype(), {rows.shape(0), how.n});
  if (out.size() > 0) {
    const Tensor whole_blocks =
        contiguous(pad(rows, {0, 0}, {0, round_up(how.k, how.block) - how.k}));
    launch(primitive::QuantizedMatmul{whole_blocks, contiguous(weights), contiguous(scales),
                                      zeros ? contiguous(zeros) : zeros,
                                      as_bias(bias, how.n, a.dtype()), out, how});
  }
  return reshape(out, a.shape().first(a.rank() - 1) + Dims{how.n});
}

}  // namespace anybf16::ops
