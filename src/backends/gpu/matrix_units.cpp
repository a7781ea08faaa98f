// bf16 products on a GPU's matrix units, which add in an order of their own.
#include "backends/gpu/elementwise.hpp"
#include "backends/gpu/launch.hpp"
#include "backends/gpu/product.hpp"
#include "backends/gpu/recording.hpp"
#include "core/element.hpp"

namespace anybf16::gpu {
namespace {

using primitive::Matmul;

/// What the library assumes of an operand's start, in bytes.
constexpr std::int64_t library_alignment = 256;
constexpr std::int64_t halves_in_a_load = widest_load / 2;

bool is_bf16_in_any_order(const Matmul& work) {
  return !current_context().reproducible && work.a.dtype() == DType::bf16 &&
         work.b.dtype() == DType::bf16;
}

bool is_aligned_for_library(const Tensor& x) {
  return !x.is_on_host() && x.offset() % library_alignment == 0;
}

bool suits_bf16_units(const Matmul& work) {
  const Sizes s(work);
  if (!is_bf16_in_any_order(work) || s.m <= 2) return false;
  const Layout batch = batch_layout(work);
  return is_aligned_for_library(work.a) && is_aligned_for_library(work.b) &&
         work.a.stride(-2) >= s.k && (s.n_stride == 1 ? s.k_stride >= s.n : s.n_stride >= s.k) &&
         batch.rank() == 1 && batch.stride(0, 1) >= 0 && batch.stride(0, 2) >= 0;
}

/// With few rows or columns, converting the other operand would take longer than the product.
bool suits_f16_units(const Matmul& work) {
  constexpr std::int64_t most_terms = 1 << 20;  // With more, a sum could overflow f32.
  const Sizes s(work);
  return is_bf16_in_any_order(work) && s.batch == 1 && std::min(s.m, s.n) > most_rows_by_columns &&
         s.k % halves_in_a_load == 0 && s.k <= most_terms;
}

/// The product without its bias. The result must be contiguous.
void multiply_in_library(const Gpu& gpu, const Matmul& work) {
  const Sizes s(work);
  const Layout batch = batch_layout(work);
  const auto operand = [](const Tensor& x, std::int64_t stride) {
    return MatrixProduct::Operand{Memory::handle_of(x), x.offset(), stride};
  };
  Recording::abandon();
  on_device(gpu, [&] {
    gpu.buffers().note_launch();
    gpu.driver().multiply({operand(work.a, batch.stride(0, 1)), operand(work.b, batch.stride(0, 2)),
                           operand(work.out, s.m * s.n), s.batch, s.m, s.n, s.k, work.a.stride(-2),
                           s.k_stride, s.n_stride, work.a.dtype(), work.out.dtype()});
  });
}

Tensor sums_of(const Gpu& gpu, const Tensor& a, const Tensor& b) {
  Dims shape = a.shape();
  shape.back() = b.shape(-1);
  Tensor sums = gpu.buffers().empty(DType::f32, shape);
  multiply_in_library(gpu, {a, b, {}, sums});
  return sums;
}

void multiply_on_bf16_units(const Matmul& work) {
  const Gpu& gpu = Gpu::current();
  // The library's own NaN would stay in an f32 result, and it cannot add an f32 bias.
  if (!work.bias && work.out.dtype() == DType::bf16 && work.out.is_contiguous() &&
      is_aligned_for_library(work.out))
    return multiply_in_library(gpu, work);
  finish_product(work, sums_of(gpu, work.a, work.b));
}

/// The rows of a matrix, each as f16 numbers times a power of two. See kernels/halves.cl.
struct ScaledHalves {
  explicit ScaledHalves(Tensor rows)
      : halves(Gpu::current().buffers().empty(DType::f16, rows.shape())),
        scales(Gpu::current().buffers().empty(DType::f32, {rows.shape(0)})) {
    if (!has_aligned_lines(rows, 1, halves_in_a_load)) {
      const Tensor aligned = Gpu::current().buffers().empty(DType::bf16, rows.shape());
      copy(rows, aligned);
      rows = aligned;
    }
    Launch launch("halves", "to_halves");
    launch.tensor(halves).tensor(scales).tensor(rows);
    const std::int64_t loads = rows.shape(1) / halves_in_a_load;
    launch.numbers({loads, rows.stride(0)})
        .run_groups(rows.shape(0), 3 * loads / launch.group_size());
  }

  Tensor halves;
  Tensor scales;
};

Tensor only_matrix(const Tensor& x) { return x.rank() > 2 ? only_matrix(x.at(0, 0)) : x; }

/// The rare rows and columns that f16 cannot hold get NaN at first, and then our own kernel's sums.
void multiply_on_f16_units(const Matmul& work) {
  const ScaledHalves a(only_matrix(work.a));
  const ScaledHalves b(only_matrix(work.b).move_axis(0, 1));
  const Tensor sums = sums_of(Gpu::current(), a.halves, b.halves.move_axis(0, 1));
  const Tensor bias = work.bias ? only_matrix(work.bias.unsqueeze(-2)) : scalar(-0.0, DType::f32);
  const auto unscaled = [&](Expr sum, Expr row_scale, Expr column_scale, Expr addend) {
    return cast(sum * row_scale * column_scale + addend, work.out.dtype());
  };
  map_into(only_matrix(work.out), unscaled, sums, a.scales.unsqueeze(1), b.scales, bias);
  multiply_tiled(work, a.scales, b.scales);
}

/// The library refuses some shapes, and needs more memory. If the device is lost, our own kernels
/// say so too.
template <auto multiply>
void or_in_order(const Matmul& work) {
  try {
    multiply(work);
  } catch (const Error&) {
    Context without_matrix_units = current_context();
    without_matrix_units.reproducible = true;
    const ContextScope scope(without_matrix_units);
    Gpu::current().launch(work);
  }
}

}  // namespace

bool goes_to_matrix_units(const Matmul& work) {
  return Gpu::current().device().aspects.native_bf16_matrix
             ? suits_bf16_units(work)
             : Gpu::current().device().aspects.f16_matrix && suits_f16_units(work);
}

bool matrix_units_work(const Gpu& gpu, DType dtype) {
  // Unequal sides and a batch, so that a mix-up of any two strides shows.
  constexpr std::int64_t batch = 2, m = 8, k = 24, n = 16;
  const auto value = [](std::int64_t i) { return static_cast<double>(i * 7 % 11 - 5); };
  const auto numbered = [&](const Dims& shape) {
    const Tensor x = Tensor::empty(dtype, shape);
    for (std::int64_t i = 0; i < x.size(); ++i)
      x.data<std::uint16_t>()[i] = encode(value(i), dtype);
    return gpu.buffers().upload(x);
  };
  const Tensor a = numbered({batch, m, k});
  for (const Tensor& b : {numbered({batch, k, n}), numbered({batch, n, k}).move_axis(1, 2)}) {
    const Tensor sums = gpu.buffers().download(sums_of(gpu, a, b));
    for (std::int64_t i = 0; i < sums.size(); ++i) {
      double exact = 0;
      for (std::int64_t term = 0; term < k; ++term) {
        exact += value(i / n * k + term) *
                 value(i / (m * n) * k * n + term * b.stride(1) + i % n * b.stride(2));
      }
      if (sums.data<float>()[i] != exact) return false;
    }
  }
  return true;
}

void add_matrix_unit_kernels(Backend& backend) {
  constexpr int above_all_others = 4;
  backend.add<Matmul>({"product.matrix_units", "the run need not be reproducible",
                       or_in_order<multiply_on_bf16_units>, above_all_others, suits_bf16_units,
                       &Aspects::native_bf16_matrix});
  backend.add<Matmul>({"product.f16_matrix_units", "the run need not be reproducible",
                       or_in_order<multiply_on_f16_units>, above_all_others, suits_f16_units,
                       &Aspects::f16_matrix});
}

}  // namespace anybf16::gpu
