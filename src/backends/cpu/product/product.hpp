// A batch of matrix products, as matmul and convolution both see it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/product/packed_weights.hpp"
#include "core/backend.hpp"

namespace anybf16::cpu {

/// `count` products of m by k and k by n. Subclasses say where the operands are.
class Product {
 public:
  /// Where one product's operands start.
  struct Item {
    const std::byte* left;
    const std::byte* right;  ///< Null if the weights are packed or quantised.
    std::int64_t packed_matrix;
    const std::byte* bias;  ///< Null for none.
    std::byte* out;
  };

  /// Some of the terms of some rows of the left operand.
  struct Rows {
    std::int64_t first;
    int count;
    std::int64_t first_term;
    std::int64_t terms;
  };

  /// `right` is [..., k, n].
  Product(const Tensor& left, const Tensor& right, const Tensor& out, std::int64_t count,
          std::int64_t m, std::int64_t out_stride);
  explicit Product(const primitive::QuantizedMatmul& work);
  virtual ~Product() = default;

  virtual Item item(std::int64_t index) const = 0;

  /// Points `starts` at the contiguous terms of each row. `room` can hold them all, for rows that
  /// have to be put together.
  virtual void find_rows(const Item& item, const Rows& rows, std::byte* room,
                         const std::byte** starts) const = 0;

  /// Where those rows lie, if they need not be put together.
  virtual StridedBytes memory_of(const Item& /*item*/, const Rows& /*rows*/) const { return {}; }

  /// Is called once before the tiles, with the `dot` of `multiply_tiled`.
  virtual void prepare_tiles(bool /*dot*/) {}

  /// Does `tile` without packing those rows, if it can.
  virtual bool multiply_in_place(const TileProduct& /*tile*/, const Item& /*item*/,
                                 const Rows& /*rows*/, int /*right_exponent*/) const {
    return false;
  }

  DType left_type;
  DType right_type;
  DType out_type;
  std::int64_t count;
  std::int64_t m;
  std::int64_t k;
  std::int64_t n;
  const PackedWeights* packed = nullptr;
  const primitive::QuantizedMatmul* quantized = nullptr;
  // In elements.
  std::int64_t right_k_stride;
  std::int64_t right_n_stride;
  std::int64_t out_stride;
  std::byte* out;  ///< The start of all the results.
  /// What it takes to put one left row together.
  double row_cycles = 0;
};

/// Packs blocks of both operands for register tiles. For bf16, f16 and f32. With `dot`, tiles of
/// bf16 use the native dot product wherever it is exact.
void multiply_tiled(Product&& product, bool dot, const primitive::Epilogue* epilogue = nullptr);

/// Reads the right operand where it lies, row after row, for a few left rows at a time. Those rows
/// must be contiguous, and of an arithmetic type.
void multiply_streamed(const Product& product);

/// Whether the active target's dot product, which it must have, gives the bits of FMAs.
bool native_dot_works();

/// Whether `rows` left rows are too few to pay for packing `right`.
bool suits_streaming(std::int64_t rows, const Tensor& right);

/// Adds the kernels that run a primitive as the Product subclass `As`. `As::left(work)` and
/// `As::right(work)` are its operands, and `As::rows(work)` is m. With
/// `As::has_better_kernel(work)` tiles would lose more than an epilogue gains.
template <class Primitive, class As>
void add_product_kernels(Backend& backend) {
  using Fused = primitive::Fused<Primitive>;
  constexpr auto streamed = [](const Primitive& work) { multiply_streamed(As(work)); };
  static constexpr auto has_few_rows = [](const Primitive& work) {
    return suits_streaming(As::rows(work), As::right(work));
  };
  static constexpr auto is_bf16 = [](const Primitive& work) {
    return As::left(work).dtype() == DType::bf16 && As::right(work).dtype() == DType::bf16;
  };
  static constexpr auto suits_tiles = [](const Fused& fused) {
    return !has_few_rows(fused.work) && !As::has_better_kernel(fused.work);
  };
  constexpr std::string_view by_dot =
      "both operands are bf16, and the CPU has an exact bf16 dot product";
  constexpr std::string_view by_fma = "operands are widened to f32 in cache and registers";

  backend.add<Primitive>({"product.streamed", "64-bit types have no register tiles", streamed, 3,
                          [](const Primitive& work) { return size_of(work.out.dtype()) == 8; }});
  backend.add<Primitive>({"product.streamed", "too few rows to pay for packing the right operand",
                          streamed, 2, has_few_rows});
  backend.add<Primitive>({"product.tiled.dot", by_dot,
                          [](const Primitive& work) { multiply_tiled(As(work), true); }, 1, is_bf16,
                          &Aspects::native_bf16_dot});
  backend.add<Primitive>({"product.tiled.fma", by_fma,
                          [](const Primitive& work) { multiply_tiled(As(work), false); }});
  backend.add<Fused>({"product.tiled.dot.epilogue", by_dot,
                      [](const Fused& f) { multiply_tiled(As(f.work), true, &f.epilogue); }, 1,
                      [](const Fused& f) { return suits_tiles(f) && is_bf16(f.work); },
                      &Aspects::native_bf16_dot});
  backend.add<Fused>({"product.tiled.fma.epilogue", by_fma,
                      [](const Fused& f) { multiply_tiled(As(f.work), false, &f.epilogue); }, 0,
                      suits_tiles});
}

}  // namespace anybf16::cpu
