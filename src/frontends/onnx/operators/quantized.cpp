// Quantising and dequantising, and operators on quantised weights.
#include "ops/quantized.hpp"

#include <onnx/onnx_pb.h>

#include <array>
#include <bit>

#include "core/shapes.hpp"
#include "frontends/onnx/operators.hpp"
#include "frontends/onnx/operators/levels.hpp"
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

/// The program of an input, its scales and its zero points that gives `dtype`.
using Conversion = Program (*)(DType input, DType scales, DType zeros, DType dtype);

Program dequantization(DType quantized, DType scales, DType zeros, DType dtype) {
  return make_program(
      [&](Expr q, Expr scale, Expr zero) { return cast(dequantized(q, scale, zero), dtype); },
      quantized, scales, zeros);
}

template <bool has_4_bits>
Program quantization(DType real, DType scales, DType zeros, DType dtype) {
  const auto formula = [&](Expr x, Expr scale, Expr zero) {
    return quantized(cast(x, DType::f32) / cast(scale, DType::f32), zero, dtype, has_4_bits);
  };
  return make_program(formula, real, scales, zeros);
}

Tensor convert_elements(const Tensor& x, const Tensor& scales, const Tensor& zeros, DType dtype,
                        Conversion conversion = dequantization) {
  return ops::evaluate(conversion(x.dtype(), scales.dtype(), zeros.dtype(), dtype),
                       std::array{&x, &scales, &zeros});
}

/// With a scale and, unless they are one number, a zero for each `block` elements along `axis`. The
/// whole blocks go in one step, and the rest in another.
Tensor convert_blocks(const Tensor& x, const Tensor& scales, const Tensor& zeros, int axis,
                      std::int64_t block, DType dtype, Conversion conversion = dequantization) {
  require_blocks(scales, x, axis, block);
  if (zeros.rank() > 0) require_blocks(zeros, x, axis, block);
  const Program program = conversion(x.dtype(), scales.dtype(), zeros.dtype(), dtype);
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

/// With one scale, one for each element along an axis, or one for each block along it.
void convert_linearly(Builder& n, DType dtype, Conversion conversion) {
  n.compute(dtype,
            same_shape([=, axis = n.find<std::int64_t>("axis").value_or(1),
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
              const Tensor zeros = in[2] ? aligned(in[2]) : ops::scalar(0, DType::u8);
              if (block <= 0 || scales.rank() + zeros.rank() == 0)
                return convert_elements(x, scales, zeros, dtype, conversion);
              return convert_blocks(x, scales, zeros, x.resolve(axis), block, dtype, conversion);
            }));
}

void dequantize_linear(Builder& n) {
  convert_linearly(n, n.flag("output_dtype") ? *n.element_type("output_dtype") : n.dtype(1),
                   dequantization);
}

/// A result of 4 bits is kept in bytes.
void quantize_linear(Builder& n) {
  const std::int64_t asked = n.find<std::int64_t>("output_dtype").value_or(0);
  const bool asks_4_bits = asked == onnx::TensorProto::INT4 || asked == onnx::TensorProto::UINT4;
  const DType dtype = n.has_input(2)                     ? n.dtype(2)
                      : asked == onnx::TensorProto::INT4 ? DType::i8
                      : asked == 0 || asks_4_bits        ? DType::u8
                                                         : *n.element_type("output_dtype");
  convert_linearly(
      n, dtype,
      asks_4_bits || (n.has_input(2) && n.is_4_bit(2)) ? quantization<true> : quantization<false>);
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
      return convert_blocks(data, rows(in[2]), zeros_or(rows), axis, block, in[2].dtype());
    }
    const auto per_element = [&](const Tensor& values) {
      return rows(spread(values, in[0], quantized, block));
    };
    return convert_elements(data, per_element(in[2]), zeros_or(per_element), in[2].dtype());
  });
}

}  // namespace

Operators quantized_operators() {
  static constexpr Operator rows[] = {
      {"DequantizeLinear", 10, dequantize_linear},
      {"QuantizeLinear", 10, quantize_linear},
      {"com.microsoft.DequantizeLinear", 1, dequantize_linear},
      {"com.microsoft.GatherBlockQuantized", 1, gather_block_quantized},
      {"com.microsoft.MatMulNBits", 1, matmul_n_bits},
      {"com.microsoft.QuantizeLinear", 1, quantize_linear},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
