#include "ops/quantized.hpp"

#include "core/element.hpp"
#include "core/shapes.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"
#include "ops/reduce.hpp"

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

/// How much the squared error of each of `k` rows counts.
Tensor importance_of(const Tensor& input_sizes, std::int64_t k) {
  if (!input_sizes) return full({k}, 1, DType::f32);
  const Tensor squares = map([](Expr x) { return widen(x) * widen(x); }, input_sizes);
  // The sizes are only a guess, so no row may count for nothing.
  constexpr double least = 0.1;
  constexpr double most = 1e4;
  return map([](Expr square, Expr usual) { return fmin(fmax(square / usual, 0.0) + least, most); },
             squares, mean(squares, {0}, false));
}

}  // namespace

Quantized quantize(const Tensor& matrix, int bits, const Tensor& input_sizes) {
  const ContextScope scope(on_cpu());
  const Quantization how{matrix.shape(0), matrix.shape(1), bits,
                         bits == 4 ? Quantization::block_of_4_bits : Quantization::block_of_8_bits};
  const std::int64_t strips = ceil_div(how.n, strip);
  const std::int64_t blocks = blocks_of(how);
  Quantized result{how,
                   Tensor::empty(DType::u8, {strips, blocks * how.block * bits / 32, strip, 4}),
                   Tensor::empty(DType::bf16, {strips, blocks, strip}),
                   Tensor::empty(DType::u8, {strips, ceil_div(blocks * bits, 8), strip})};
  launch(primitive::Quantize{
      as_right_operand(convert(matrix, DType::bf16)),
      contiguous(pad(importance_of(input_sizes, how.k), {0}, {blocks * how.block - how.k})),
      result.weights, result.scales, result.zeros, how});
  return result;
}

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
                        const Tensor& zeros, const Tensor& bias, const Quantization& how,
                        const Epilogue& epilogue) {
  require(a.shape(-1) == how.k, "cannot multiply {} by weights of {} rows", a, how.k);
  for (const Tensor* x : {&a, &scales, zeros && zeros.dtype() != DType::u8 ? &zeros : &scales}) {
    require(accumulator_type(x->dtype()) == DType::f32,
            "expected bfloat16, float16 or float32, got {}", *x);
  }
  const int last = a.rank() - 1;
  const Dims shape = a.shape().first(last) + Dims{how.n};
  if (element_count(shape) == 0) return epilogue.apply(allocate(a.dtype(), shape));

  const Tensor rows = flatten(a, last);
  const std::int64_t missing = round_up(how.k, how.block) - how.k;
  const Tensor left = contiguous(missing > 0 ? pad(rows, {0, 0}, {0, missing}) : rows);
  const Tensor right[] = {contiguous(weights), contiguous(scales),
                          zeros ? contiguous(zeros) : zeros};
  const Tensor addends = as_bias(bias, how.n, a.dtype());
  const auto into = [&](const Tensor& out) {
    return primitive::QuantizedMatmul{left, right[0], right[1], right[2], addends, out, how};
  };
  if (epilogue.program != nullptr) {
    const Fusion fusion(epilogue, a.dtype(), shape, last);
    if (fusion && fusion.try_launch(into(flatten(fusion.out(), last)))) return fusion.out();
  }
  const Tensor out = allocate(a.dtype(), shape);
  launch(into(flatten(out, last)));
  return epilogue.apply(out);
}

}  // namespace anybf16::ops
