// Matrix products.
#include <algorithm>
#include <array>

#include "backends/gpu/elementwise.hpp"
#include "backends/gpu/launch.hpp"
#include "backends/gpu/layout.hpp"
#include "core/element.hpp"
#include "core/shapes.hpp"

namespace anybf16::gpu {
namespace {

using primitive::Matmul;

/// The first element of each matrix in a batch.
Tensor corners(const Tensor& x) {
  return x.as_strided(x.shape().first(x.rank() - 2), x.strides().first(x.rank() - 2));
}

/// The operands are out, a, b and the bias, which here may have batch axes too.
Layout batch_layout(const Matmul& work) {
  const Tensor operands[] = {corners(work.out), corners(work.a), corners(work.b),
                             work.bias ? work.bias.at(-1, 0) : corners(work.out)};
  return {std::array{operands + 0, operands + 1, operands + 2, operands + 3},
          MergedAxes::Order::row_major};
}

struct Sizes {
  explicit Sizes(const Matmul& work)
      : m(work.a.shape(-2)),
        n(work.b.shape(-1)),
        k(work.b.shape(-2)),
        batch(work.out.size() / (m * n)),
        k_stride(work.b.stride(-2)),
        n_stride(n == 1 ? 1 : work.b.stride(-1)) {}

  std::int64_t m, n, k, batch, k_stride, n_stride;
};

void describe(Launch& launch, const Matmul& work) {
  const Sizes s(work);
  const Layout layout = batch_layout(work);
  launch.define("LEFT", work.a.dtype())
      .define("RIGHT", work.b.dtype())
      .define("OUT", work.out.dtype());
  launch.accumulate(work.out.dtype()).define("OPERANDS", 4);
  for (const Tensor* x : {&work.out, &work.a, &work.b, &work.bias}) launch.tensor(*x);
  launch.words(layout.words)
      .numbers({layout.rank(), s.m, s.n, s.k, work.out.stride(-2), work.a.stride(-2), s.k_stride,
                s.n_stride});
}

void multiply_tiled(const Matmul& work) {
  struct Tiling {
    int group_m, group_n, rows, vectors, terms;
  };
  const Gpu& gpu = Gpu::current();
  const Tiling t = gpu.is_cpu() ? Tiling{8, 32 / gpu.lanes(), 6, 2, 64} : Tiling{16, 16, 8, 4, 16};
  Launch launch("product_tiled", "tiled", t.group_m * t.group_n);
  launch.define("GROUP_N", t.group_n).define("ROWS", t.rows);
  launch.define("VECTORS", t.vectors).define("TILE_K", t.terms);
  describe(launch, work);
  const Sizes s(work);
  const int tile_m = launch.group_size() / t.group_n * t.rows;
  const int tile_n = t.group_n * t.vectors * gpu.lanes();
  launch.run_groups(s.batch * ceil_div(s.m, tile_m) * ceil_div(s.n, tile_n), s.k);
}

void multiply_rows(const Matmul& work) {
  const Gpu& gpu = Gpu::current();
  const int run = gpu.is_cpu() ? 2048 : 4;
  const int blocks = gpu.is_cpu() ? 1 : 16;
  const int items = gpu.is_cpu() ? 1 : 256;
  const Tensor b = gpu.buffers().resident(work.b);
  const Sizes s(work);
  const auto is_whole = [&](std::int64_t elements) { return elements % run == 0; };
  const bool in_runs = s.n_stride == 1 && is_whole(s.n) &&
                       is_whole(b.offset() / size_of(b.dtype())) &&
                       std::all_of(b.strides().begin(), b.strides().end() - 1, is_whole);
  Launch launch("product_rows", "rows", items);
  describe(launch.define("RUN", run).define("BLOCKS", blocks), {work.a, b, work.bias, work.out});
  const int columns = launch.group_size() / blocks * run;
  launch.numbers({in_runs}).run_groups(s.batch * s.m * ceil_div(s.n, columns),
                                       ceil_div(s.k, blocks) * run);
}

bool suits_rows(const Matmul& work) {
  return work.a.shape(-2) <= 2 || size_of(work.out.dtype()) == 8;
}

/// Adds the bias to the product's `sums`, and rounds them into its result.
void finish(const Matmul& work, const Tensor& sums) {
  const Tensor bias = work.bias ? work.bias.unsqueeze(-2) : scalar(-0.0, sums.dtype());
  map_into(work.out, [&](Expr sum, Expr b) { return cast(sum + b, work.out.dtype()); }, sums, bias);
}

/// In the other kernels an item takes all terms of a sum, and this many take too long.
bool has_long_sums(const Matmul& work) { return work.a.shape(-1) > 1 << 16; }

/// Multiplies many contraction blocks as one batch, and adds their results in order with a scan.
void multiply_in_blocks(const Matmul& work) {
  constexpr std::int64_t max_elements = 8 << 20;
  const Gpu& gpu = Gpu::current();
  const Tensor a = gpu.buffers().resident(work.a);
  const Tensor b = gpu.buffers().resident(work.b);
  const std::int64_t k = a.shape(-1);
  const std::int64_t step =
      std::clamp<std::int64_t>(max_elements / work.out.size(), 1, k / contraction_block);
  // The total so far, and then a result for each block.
  const Tensor sums =
      gpu.buffers().empty(accumulator_type(work.out.dtype()), Dims{1 + step} + work.out.shape());
  const Tensor total = sums.at(0, 0);
  copy(scalar(-0.0, total.dtype()), total);
  for (std::int64_t first = 0; first < k;) {
    const std::int64_t terms = std::min(contraction_block, k - first);
    const std::int64_t count = std::min(step, (k - first) / terms);
    const auto blocks_of = [&](const Tensor& x, int axis) {
      const Tensor block = x.slice(axis, first, terms);
      return block.as_strided(Dims{count} + block.shape(),
                              Dims{terms * x.stride(axis)} + block.strides());
    };
    (suits_rows(work) ? multiply_rows : multiply_tiled)(
        {blocks_of(a, -1), blocks_of(b, -2), {}, sums.slice(0, 1, count)});
    gpu.launch(primitive::Scan{
        Op::add, *sums.slice(0, 0, 1 + count).try_reshape({1, 1 + count, total.size()})});
    copy(sums.at(0, count), total);
    first += count * terms;
  }
  finish(work, total);
}

bool suits_matrix_units(const Matmul& work) {
  const auto is_plain = [](const Tensor& x) {
    return x.dtype() == DType::bf16 && !x.is_on_host() && x.offset() % 256 == 0;
  };
  const Sizes s(work);
  const Layout batch = batch_layout(work);
  return !current_context().reproducible && is_plain(work.a) && is_plain(work.b) && s.m > 2 &&
         work.a.stride(-2) >= s.k && (s.n_stride == 1 ? s.k_stride >= s.n : s.n_stride >= s.k) &&
         batch.rank() == 1 && batch.stride(0, 1) >= 0 && batch.stride(0, 2) >= 0;
}

/// The product without its bias, in f32.
Tensor sums_from_matrix_units(const Gpu& gpu, const Matmul& work) {
  const Sizes s(work);
  const Layout batch = batch_layout(work);
  Tensor sums = gpu.buffers().empty(DType::f32, work.out.shape());
  const auto operand = [](const Tensor& x, std::int64_t stride) {
    return MatrixProduct::Operand{Memory::handle_of(x), x.offset(), stride};
  };
  on_device(gpu, [&] {
    gpu.buffers().note_launch();
    gpu.driver().multiply({operand(work.a, batch.stride(0, 1)), operand(work.b, batch.stride(0, 2)),
                           operand(sums, s.m * s.n), s.batch, s.m, s.n, s.k, work.a.stride(-2),
                           s.k_stride, s.n_stride});
  });
  return sums;
}

void multiply_on_matrix_units(const Matmul& work) {
  const Gpu& gpu = Gpu::current();
  Tensor sums;
  try {
    sums = sums_from_matrix_units(gpu, work);
  } catch (const Error&) {
    // The library refuses some shapes, and needs more memory. If the device is lost, our own
    // kernels say so too.
    Context without_matrix_units = current_context();
    without_matrix_units.reproducible = true;
    const ContextScope scope(without_matrix_units);
    return gpu.launch(work);
  }
  finish(work, sums);
}

/// Row-major, so that neighbouring items read neighbouring weights.
void pack_weights(const primitive::PackWeights& work) {
  work.packed = Gpu::current().buffers().empty(DType::bf16, work.weights.shape());
  copy(work.weights, work.packed);
}

}  // namespace

bool matrix_units_work(const Gpu& gpu) {
  // Unequal sides and a batch, so that a mix-up of any two strides shows.
  constexpr std::int64_t batch = 2, m = 8, k = 24, n = 16;
  const auto value = [](std::int64_t i) { return static_cast<double>(i * 7 % 11 - 5); };
  const auto numbered = [&](const Dims& shape) {
    const Tensor x = Tensor::empty(DType::bf16, shape);
    for (std::int64_t i = 0; i < x.size(); ++i)
      x.data<std::uint16_t>()[i] = encode(value(i), DType::bf16);
    return gpu.buffers().upload(x);
  };
  const Tensor a = numbered({batch, m, k});
  const Tensor out = Tensor::empty(DType::f32, {batch, m, n});
  for (const Tensor& b : {numbered({batch, k, n}), numbered({batch, n, k}).move_axis(1, 2)}) {
    const Tensor sums = gpu.buffers().download(sums_from_matrix_units(gpu, {a, b, {}, out}));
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

void add_product_kernels(Backend& backend) {
  backend.add<Matmul>({"product.matrix_units", "the run need not be reproducible",
                       multiply_on_matrix_units, 3, suits_matrix_units,
                       &Aspects::native_bf16_matrix});
  backend.add<Matmul>({"product.blocks", "the sums are too long for one item each",
                       multiply_in_blocks, 2, has_long_sums});
  backend.add<Matmul>(
      {"product.rows", "too few rows for tiles, or a 64-bit type", multiply_rows, 1, suits_rows});
  backend.add<Matmul>(
      {"product.tiled", "tiles in local memory are read many times", multiply_tiled});
  backend.add<primitive::PackWeights>({"pack.rows", "kernels read rows of weights", pack_weights});
}

}  // namespace anybf16::gpu
