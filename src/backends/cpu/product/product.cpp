#include "backends/cpu/product/product.hpp"

#include <array>
#include <random>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "base/float_environment.hpp"

namespace anybf16::cpu {

Product::Product(const Tensor& left, const Tensor& right, const Tensor& out, std::int64_t count,
                 std::int64_t m, std::int64_t out_stride)
    : left_type(left.dtype()),
      right_type(right.dtype()),
      out_type(out.dtype()),
      count(count),
      m(m),
      k(right.shape(-2)),
      n(right.shape(-1)),
      packed(PackedWeights::of(right)),
      right_k_stride(packed != nullptr ? 0 : right.stride(-2)),
      right_n_stride(packed != nullptr || n == 1 ? 1 : right.stride(-1)),
      out_stride(out_stride),
      out(out.data()) {}

Product::Product(const primitive::QuantizedMatmul& work)
    : left_type(work.a.dtype()),
      right_type(DType::bf16),
      out_type(work.out.dtype()),
      count(1),
      m(work.a.shape(0)),
      k(work.a.shape(1)),
      n(work.how.n),
      quantized(&work),
      right_k_stride(0),
      right_n_stride(1),
      out_stride(n),
      out(work.out.data()) {}

bool native_dot_works() {
  const TileKernels& kernels = tile_kernels();

  // Exponents far enough apart that another order, or another rounding, shows in most sums.
  constexpr std::int64_t k = contraction_block;
  constexpr std::int64_t n = column_multiple;
  std::array<std::uint16_t, k * n> values;
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): the same test every time.
  for (std::uint16_t& value : values) value = (random() & 0x87ff) | 0x3800;
  const auto* bytes = reinterpret_cast<const std::byte*>(values.data());

  const Tensor right = Tensor::empty(DType::u32, {n / panel_columns, panel_stride(k / 2)});
  const Panels panels{right.data<std::uint32_t>(), right.shape(1)};
  kernels.pack_pairs({bytes, k, n, n, 1}, panels);

  const DefaultFloatEnvironment environment;
  alignas(64) std::array<std::uint32_t, row_words> left;
  alignas(64) std::array<float, n> native;
  alignas(64) std::array<float, n> emulated;
  kernels.pack_left_pairs(&bytes, 1, k, left.data());
  kernels.dot_pairs({left.data(), panels, 1, n, k, native.data(), n, true});
  load_accumulators(bytes, DType::bf16, left.data(), k);
  kernels.multiply_pairs({left.data(), panels, 1, n, k, emulated.data(), n, true});
  return native == emulated;
}

}  // namespace anybf16::cpu
