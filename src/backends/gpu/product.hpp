// What the files of the matrix products share.
#pragma once

#include <cstdint>
#include <span>

#include "backends/gpu/gpu.hpp"
#include "backends/gpu/layout.hpp"

namespace anybf16::gpu {

struct Sizes {
  explicit Sizes(const primitive::Matmul& work)
      : m(work.a.shape(-2)),
        n(work.b.shape(-1)),
        k(work.b.shape(-2)),
        batch(work.out.size() / (m * n)),
        k_stride(work.b.stride(-2)),
        n_stride(n == 1 ? 1 : work.b.stride(-1)) {}

  std::int64_t m, n, k, batch, k_stride, n_stride;
};

/// The operands are out, a, b and the bias, which here may have batch axes too.
Layout batch_layout(const primitive::Matmul& work);

/// Whether `x` is on the device, and each of its lines along `axis` starts where a load of `run`
/// elements may.
bool has_aligned_lines(const Tensor& x, int axis, std::int64_t run);

/// Up to this many rows, reading the weights again for each few rows beats tiles.
constexpr std::int64_t most_rows_by_columns = 32;

/// With marks, which are f32 and one for each row and each column, only the tiles that have a NaN
/// among theirs are written.
void multiply_tiled(const primitive::Matmul& work, const Tensor& row_marks = {},
                    const Tensor& column_marks = {});

/// Whether the tiled kernel can take this product, and matrix units would not.
bool is_best_in_tiles(const primitive::Matmul& work);

/// The product of a convolution's windows with its filter. `work.a` has the shape of the windows,
/// and the start and the strides of the image, which is on the device. `window` has the words of
/// kernels/taps.cl for `rank` axes, and each tap has `channels` terms.
void multiply_windows(const primitive::Matmul& work, std::span<const std::int64_t> window,
                      std::int64_t rank, std::int64_t channels);

/// Whether the current device and context give this product to matrix units.
bool goes_to_matrix_units(const primitive::Matmul& work);

/// Adds the bias to the product's `sums`, and rounds them into its result.
void finish_product(const primitive::Matmul& work, const Tensor& sums);

}  // namespace anybf16::gpu
