// Matrix products in the promised order.
#include "backends/gpu/product.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "backends/gpu/elementwise.hpp"
#include "backends/gpu/launch.hpp"
#include "backends/gpu/tiles.hpp"
#include "core/element.hpp"
#include "core/shapes.hpp"

namespace anybf16::gpu {
namespace {

using primitive::Matmul;

/// The first element of each matrix in a batch.
Tensor corners(const Tensor& x) {
  return x.as_strided(x.shape().first(x.rank() - 2), x.strides().first(x.rank() - 2));
}

void describe(Launch& launch, const Matmul& work) {
  const Sizes s(work);
  const Layout layout = batch_layout(work);
  launch.define("LEFT", work.a.dtype())
      .define("RIGHT", work.b.dtype())
      .define("OUT", work.out.dtype());
  launch.accumulate(work.out.dtype()).define("OPERANDS", 4);
  for (const Tensor* x : {&work.out, &work.a, &work.b, &work.bias}) launch.tensor(*x);
  launch.words(layout.words)
      .numbers({s.batch > 1 ? layout.rank() : 0, s.m, s.n, s.k, work.out.stride(-2),
                work.a.stride(-2), s.k_stride, s.n_stride});
}

void multiply_rows(const Matmul& work) {
  constexpr int run = 4;
  constexpr int blocks = 16;
  const Tensor b = Gpu::current().buffers().resident(work.b);
  const Sizes s(work);
  const bool in_runs = s.n % run == 0 && has_aligned_lines(b, -1, run);
  Launch launch("product_rows", "rows");
  launch.define("RUN", run).define("BLOCKS", blocks).define("AHEAD", 64 / size_of(b.dtype()));
  describe(launch, {work.a, b, work.bias, work.out});
  const int columns = launch.group_size() / blocks * run;
  launch.numbers({in_runs}).run_groups(s.batch * s.m * ceil_div(s.n, columns),
                                       ceil_div(s.k, blocks) * run);
}

/// `describe_left` adds the macros and the arguments that say how to read the left operand.
void run_tiled(const Matmul& work, bool may_be_large,
               const std::function<void(Launch&)>& describe_left) {
  constexpr Tiling large{16, 16, 8, 8, 16};
  constexpr Tiling small{16, 16, 4, 4, 32};
  const Sizes s(work);
  const bool is_large = may_be_large && size_of(work.a.dtype()) + size_of(work.b.dtype()) == 4 &&
                        large.is_filled_by(s.batch, s.m, s.n);
  const Tiling& tiling = is_large ? large : small;
  const bool by_columns = s.n_stride != 1;
  Launch launch = tiling.start("product_tiled", "tiled");
  describe(launch.define("BY_COLUMNS", int{by_columns}), work);
  describe_left(launch.numbers({has_aligned_lines(work.b, by_columns ? -2 : -1, run_of_terms)}));
  tiling.run(launch, s.batch, s.m, s.n, s.k);
}

bool suits_rows(const Matmul& work) {
  return work.a.shape(-2) <= 2 || size_of(work.out.dtype()) == 8;
}

bool has_long_sums(const Matmul& work) { return work.a.shape(-1) > most_terms_of_an_item; }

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
    const auto multiply = [](const Matmul& blocks) {
      suits_rows(blocks) ? multiply_rows(blocks) : multiply_tiled(blocks);
    };
    multiply({blocks_of(a, -1), blocks_of(b, -2), {}, sums.slice(0, 1, count)});
    gpu.launch(primitive::Scan{
        Op::add, *sums.slice(0, 0, 1 + count).try_reshape({1, 1 + count, total.size()})});
    copy(sums.at(0, count), total);
    first += count * terms;
  }
  finish_product(work, total);
}

bool suits_columns(const Matmul& work) {
  const Sizes s(work);
  return s.m <= most_rows_by_columns && s.k % run_of_terms == 0 && !has_long_sums(work) &&
         work.a.dtype() == DType::bf16 && work.b.dtype() == DType::bf16 &&
         has_aligned_lines(work.a, -1, run_of_terms) && has_aligned_lines(work.b, -2, run_of_terms);
}

void multiply_columns(const Matmul& work, const primitive::Epilogue* epilogue) {
  constexpr int most_blocks_at_once = 8;
  constexpr int least_columns = 8;  // Of a group, as in the kernel.
  const Sizes s(work);
  const int rows = std::bit_ceil<unsigned>(std::min<std::int64_t>(s.m, 8));
  const int most_blocks =
      std::min<int>(std::bit_ceil<unsigned>(ceil_div(s.k, contraction_block)), most_blocks_at_once);
  Launch launch("product_columns", "columns", rows <= 2 ? 64 : 128);
  launch.define("ROWS", rows)
      .define("MOST_BLOCKS", most_blocks)
      .define("SLICE", rows <= 2 ? 128 : 64);
  describe(launch, work);
  add_epilogue(launch, epilogue, work.out.dtype());
  const int blocks = std::min(launch.group_size() / least_columns, most_blocks);
  const int columns = launch.group_size() / blocks;
  launch.overlap(work.b).run_groups(s.batch * ceil_div(s.m, rows) * ceil_div(s.n, columns),
                                    ceil_div(s.k, blocks * run_of_terms) * (1 + rows));
}

/// A matrix has contiguous columns, which the kernel for few rows needs and matrix units prefer. A
/// filter has contiguous rows.
void pack_weights(const primitive::PackWeights& work) {
  const Memory& memory = Gpu::current().buffers();
  const Dims& shape = work.weights.shape();
  work.packed = shape.size() == 2 ? memory.empty(DType::bf16, {shape[1], shape[0]}).move_axis(0, 1)
                                  : memory.empty(DType::bf16, shape);
  copy(work.weights, work.packed);
}

}  // namespace

Layout batch_layout(const Matmul& work) {
  const Tensor operands[] = {corners(work.out), corners(work.a), corners(work.b),
                             work.bias ? work.bias.at(-1, 0) : corners(work.out)};
  return {std::array{operands + 0, operands + 1, operands + 2, operands + 3},
          MergedAxes::Order::row_major};
}

bool has_aligned_lines(const Tensor& x, int axis, std::int64_t run) {
  const int along = x.resolve(axis);
  bool holds =
      !x.is_on_host() && x.stride(along) == 1 && x.offset() % (run * size_of(x.dtype())) == 0;
  for (int i = 0; i < x.rank(); ++i)
    holds &= i == along || x.shape(i) == 1 || x.stride(i) % run == 0;
  return holds;
}

void multiply_tiled(const Matmul& work, const Tensor& row_marks, const Tensor& column_marks) {
  const Memory& memory = Gpu::current().buffers();
  const Tensor a = memory.resident(work.a);
  run_tiled({a, memory.resident(work.b), work.bias, work.out}, !row_marks, [&](Launch& launch) {
    launch.define("WINDOWS", 0).define("ONLY_MARKED", row_marks ? 1 : 0);
    launch.numbers({has_aligned_lines(a, -1, run_of_terms)}).tensor(row_marks).tensor(column_marks);
  });
}

bool is_best_in_tiles(const Matmul& work) {
  return !suits_rows(work) && !has_long_sums(work) && !goes_to_matrix_units(work);
}

void multiply_windows(const Matmul& work, std::span<const std::int64_t> window, std::int64_t rank,
                      std::int64_t channels) {
  const Tensor b = Gpu::current().buffers().resident(work.b);
  run_tiled({work.a, b, work.bias, work.out}, true, [&](Launch& launch) {
    const bool in_runs =
        channels % run_of_terms == 0 && has_aligned_lines(work.a, -1, run_of_terms);
    launch.define("WINDOWS", 1).define("ONLY_MARKED", 0);
    launch.numbers({in_runs}).words(window).numbers({rank, channels});
  });
}

void finish_product(const Matmul& work, const Tensor& sums) {
  const Tensor bias = work.bias ? work.bias.unsqueeze(-2) : scalar(-0.0, sums.dtype());
  map_into(work.out, [&](Expr sum, Expr b) { return cast(sum + b, work.out.dtype()); }, sums, bias);
}

void add_product_kernels(Backend& backend) {
  constexpr std::string_view few_rows = "few rows, by weights whose columns are contiguous";
  backend.add<Matmul>({"product.blocks", "the sums are too long for one item each",
                       multiply_in_blocks, 3, has_long_sums});
  backend.add<Matmul>({"product.columns", few_rows,
                       [](const auto& work) { multiply_columns(work, nullptr); }, 2,
                       suits_columns});
  backend.add<primitive::Fused<Matmul>>(
      {"product.columns", few_rows,
       [](const auto& fused) { multiply_columns(fused.work, &fused.epilogue); }, 0,
       [](const auto& fused) {
         return suits_columns(fused.work) && !goes_to_matrix_units(fused.work) &&
                can_run(fused.epilogue);
       }});
  backend.add<Matmul>(
      {"product.rows", "too few rows for tiles, or a 64-bit type", multiply_rows, 1, suits_rows});
  backend.add<Matmul>({"product.tiled", "tiles in local memory are read many times",
                       [](const auto& work) { multiply_tiled(work); }});
  backend.add<primitive::PackWeights>(
      {"pack.lines", "kernels read lines of weights", pack_weights});
}

}  // namespace anybf16::gpu
