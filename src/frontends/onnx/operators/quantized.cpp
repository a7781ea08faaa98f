// Operators on quantised weights.
#include "ops/quantized.hpp"

#include <array>
#include <bit>

#include "core/shapes.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/indexing.hpp"
#include "ops/movement.hpp"

namespace anybf16::onnx_import {
namespace {

int bits_of(const Builder& n) {
  const std::int64_t bits = n.integer("bits");
  require(bits == 4 || bits == 8, "weights of {} bits are not supported, only of 4 and 8", bits);
  return static_cast<int>(bits);
}

std::int64_t block_size_of(const Builder& n) {
  const std::int64_t size = n.integer("block_size");
  require(size >= 16 && std::has_single_bit(static_cast<std::uint64_t>(size)),
          "block_size {} is not a power of 2 from 16 on", size);
  return size;
}

void matmul_n_bits(Builder& n) {
  const ops::Quantization how{n.integer("K"), n.integer("N"), bits_of(n), block_size_of(n)};
  require(element_count({how.k, how.n}) > 0, "K and N must be positive");
  n.set_output(n.call({n.input(0), n.input(1), n.input(2), n.input(3), n.input(5)}, n.dtype(),
                      graph::QuantizedMatmul{how}));
}

void require_blocks(const Tensor& values, const Tensor& x, int axis, std::int64_t block) {
  require(values.rank() == x.rank() && values.shape(axis) >= ceil_div(x.shape(axis), block),
          "{} does not have a value for each block of {} along axis {} of {}", values, block, axis,
          x);
}

/// Each of the values along `axis`, `block` times over, up to the extent of `x`.
Tensor spread(const Tensor& values, const Tensor& x, int axis, std::int64_t block) {
  require_blocks(values, x, axis, block);
  const Tensor blocks =
      ops::map([&](Expr i) { return i / static_cast<double>(block); }, ops::arange(x.shape(axis)));
  return ops::gather(values, blocks, axis).broadcast_to(x.shape());
}

Program dequantization(DType quantized, DType scales, DType zeros, DType dtype) {
  const auto formula = [&](Expr q, Expr scale, Expr zero) {
    return cast((cast(q, DType::f32) - cast(zero, DType::f32)) * cast(scale, DType::f32), dtype);
  };
  return make_program(formula, quantized, scales, zeros);
}

Tensor dequantize(const Tensor& x, const Tensor& scales, const Tensor& zeros, DType dtype) {
  return ops::evaluate(dequantization(x.dtype(), scales.dtype(), zeros.dtype(), dtype),
                       std::array{&x, &scales, &zeros});
}

/// With a scale and, unless they are one number, a zero for each `block` elements along `axis`. The
/// whole blocks go in one step, and the rest in another.
Tensor dequantize_blocks(const Tensor& x, const Tensor& scales, const Tensor& zeros, int axis,
                         std::int64_t block, DType dtype) {
  require_blocks(scales, x, axis, block);
  if (zeros.rank() > 0) require_blocks(zeros, x, axis, block);
  const Program program = dequantization(x.dtype(), scales.dtype(), zeros.dtype(), dtype);
  Tensor out = ops::allocate(dtype, x.shape());
  const auto convert = [&](std::int64_t first_block, std::int64_t blocks, std::int64_t length) {
    Dims shape = x.shape();
    shape[axis] = length;
    shape.insert(axis, blocks);
    const auto split = [&](const Tensor& t) {
      return ops::reshape(t.slice(axis, first_block * block, blocks * length), shape);
    };
    const auto by_block = [&](const Tensor& t) {
      return (t.rank() > 0 ? t.slice(axis, first_block, blocks).unsqueeze(axis + 1) : t)
          .broadcast_to(shape);
    };
    const Tensor operands[] = {split(x), by_block(scales), by_block(zeros)};
    ops::evaluate_into(program, std::array{operands, operands + 1, operands + 2}, split(out));
  };
  const std::int64_t whole = x.shape(axis) / block;
  convert(0, whole, block);
  if (x.shape(axis) % block > 0) convert(whole, 1, x.shape(axis) % block);
  return out;
}

void dequantize_linear(Builder& n) {
  const DType dtype = n.flag("output_dtype") ? *n.element_type("output_dtype") : n.dtype(1);
  n.compute(dtype,
            same_shape([dtype, axis = n.find<std::int64_t>("axis").value_or(1),
                        block = n.find<std::int64_t>("block_size").value_or(0)](const Call& in) {
              const Tensor& x = in[0];
              const auto aligned = [&](const Tensor& values) {
                if (values.size() == 1 && (block <= 0 || values.rank() < x.rank()))
                  return ops::reshape(values, {});
                if (block > 0) return values;
                return ops::reshape(
                    values, Dims{x.shape(axis)} + Dims::filled(x.rank() - 1 - x.resolve(axis), 1));
              };
              const Tensor scales = aligned(in[1]);
              const Tensor zeros = in[2] ? aligned(in[2]) : ops::scalar(0, x.dtype());
              if (block <= 0 || scales.rank() + zeros.rank() == 0)
                return dequantize(x, scales, zeros, dtype);
              return dequantize_blocks(x, scales, zeros, x.resolve(axis), block, dtype);
            }));
}

/// The two halves of each byte of the last axis, the low one first.
Tensor nibbles(const Tensor& bytes) {
  const auto half = [](Expr byte, Expr high) {
    return select(cast(high, DType::boolean), apply(Op::shift_right, {byte, byte.constant(4)}),
                  byte & 15.0);
  };
  require(bytes.rank() > 0, "{} has no axis to unpack", bytes);
  Dims shape = bytes.shape();
  shape.back() *= 2;
  return ops::reshape(ops::map(half, bytes.unsqueeze(-1), ops::arange(2)), shape);
}

/// Only the gathered rows are widened.
void gather_block_quantized(Builder& n) {
  const bool in_bytes = !n.is_4_bit(0);
  const int bits = bits_of(n);
  const double usual_zero = in_bytes ? 1 << (bits - 1) : 0;
  n.compute(n.dtype(2), [=, block = block_size_of(n), along = n.integer("gather_axis"),
                         across = n.integer("quantize_axis")](const Call& in) {
    const int gathered = in[0].resolve(along);
    const int quantized = in[0].resolve(across);
    const bool packed = in_bytes && bits == 4;
    require(!packed || (quantized == in[0].rank() - 1 && gathered != quantized),
            "packed data must be quantised along its last axis, and gathered along another");
    const auto rows = [&](const Tensor& x) {
      const Tensor picked = ops::gather(x, in[1], gathered);
      return packed && x.dtype() == DType::u8 ? nibbles(picked) : picked;
    };
    const Tensor data = rows(in[0]);
    const auto zeros_or = [&](const auto& prepare) {
      return in[3] ? prepare(in[3]) : ops::scalar(usual_zero, DType::f32);
    };
    if (gathered != quantized) {
      const int axis = quantized + (quantized > gathered ? in[1].rank() - 1 : 0);
      return dequantize_blocks(data, rows(in[2]), zeros_or(rows), axis, block, in[2].dtype());
    }
    const auto per_element = [&](const Tensor& values) {
      return rows(spread(values, in[0], quantized, block));
    };
    return dequantize(data, per_element(in[2]), zeros_or(per_element), in[2].dtype());
  });
}

}  // namespace

Operators quantized_operators() {
  static constexpr Operator rows[] = {
      {"DequantizeLinear", 10, dequantize_linear},
      {"com.microsoft.GatherBlockQuantized", 1, gather_block_quantized},
      {"com.microsoft.MatMulNBits", 1, matmul_n_bits},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
