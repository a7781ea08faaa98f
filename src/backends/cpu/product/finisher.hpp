#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "backends/cpu/elementwise/epilogue.hpp"
#include "backends/cpu/product/product.hpp"

namespace anybf16::cpu {

/// Takes complete sums to a product's result: adds the bias, rounds, and runs the epilogue.
class Finisher {
 public:
  /// A row and a column, or the numbers of those.
  using Pair = std::array<std::int64_t, 2>;

  /// For one thread, and tiles of at most this size. `epilogue` is null for none.
  Finisher(const Product& product, const Epilogue* epilogue, std::int64_t rows,
           std::int64_t columns)
      : p_(product) {
    if (epilogue == nullptr) return;
    epilogue_.emplace(*epilogue, rows, columns);
    rounded_type_ = epilogue->input_type();
  }

  TileResult result_at(const Product::Item& item, Pair corner, Pair size, float* sums,
                       std::int64_t sums_stride) const {
    const auto* bias = reinterpret_cast<const float*>(item.bias);
    return {sums,
            sums_stride,
            bias != nullptr ? bias + corner[1] : nullptr,
            item.out + (corner[0] * p_.out_stride + corner[1]) * size_of(p_.out_type),
            p_.out_stride,
            p_.out_type,
            static_cast<int>(size[0]),
            size[1]};
  }

  void finish(const TileResult& result) {
    if (!epilogue_) return kernels_.finish(result);
    TileResult rounded = result;
    rounded.out = epilogue_->input();
    rounded.out_stride = result.columns;
    rounded.dtype = rounded_type_;
    kernels_.finish(rounded);
    const int size = size_of(result.dtype);
    const std::int64_t first = (result.out - p_.out) / size;
    epilogue_->run(std::array{first / p_.out_stride, first % p_.out_stride}, result.rows,
                   result.columns, {result.out, p_.out_stride * size, size});
  }

 private:
  const Product& p_;
  const TileKernels& kernels_ = tile_kernels();
  std::optional<EpilogueRunner> epilogue_;
  DType rounded_type_ = DType::bf16;  ///< What the epilogue takes.
};

}  // namespace anybf16::cpu
