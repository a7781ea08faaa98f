// Convolution and pooling.
#include <algorithm>

#include "backends/gpu/elementwise.hpp"
#include "backends/gpu/launch.hpp"
#include "backends/gpu/product.hpp"
#include "core/element.hpp"
#include "core/shapes.hpp"

namespace anybf16::gpu {
namespace {

using primitive::Conv;
using primitive::Window;

/// As kernels/taps.cl lists them.
constexpr int words_per_axis = 6;

std::vector<std::int64_t> words_of(const Window& window, const Tensor& in, const Tensor& out) {
  std::vector<std::int64_t> axes;
  for (int axis = window.size.size() - 1; axis >= 0; --axis) {
    axes.insert(axes.end(),
                {in.shape(1 + axis), out.shape(1 + axis), window.size[axis], window.strides[axis],
                 window.dilations[axis], window.pads_before[axis]});
  }
  return axes;
}

/// `out` has the result's shape. The items write `count` pixels or lines to `target`.
Launch start(const std::string& name, const Window& window, const Tensor& in, const Tensor& out,
             const Tensor& target, std::int64_t count) {
  Launch launch("window", name);
  launch.define("IN", in.dtype())
      .define("OUT", target.dtype())
      .tensor(target)
      .tensor(in)
      .words(words_of(window, in, out));
  return launch.numbers({window.size.size(), element_count(window.size), in.shape(-1), count});
}

/// What pool and depthwise share. An item takes a few channels of one pixel.
struct OnChannels {
  template <class Work>
  OnChannels(const std::string& name, const Work& work)
      : launch(start(name, work.window, work.in, work.out, work.out,
                     work.out.size() / work.out.shape(-1))) {
    const int run = Gpu::current().is_cpu() ? 64 : 4;
    const std::int64_t channels = work.out.shape(-1);
    launch.accumulate(work.in.dtype()).define("RUN", run);
    items = work.out.size() / channels * ceil_div(channels, run);
    tap_cost = run + words_per_axis * work.window.size.size();
  }

  Launch launch;
  std::int64_t items;
  std::int64_t tap_cost;
};

void pool(const primitive::Pool& work) {
  const auto identity =
      static_cast<std::int64_t>(encode(identity_of(work.op), accumulator_type(work.in.dtype())));
  auto [launch, items, tap_cost] = OnChannels("pool", work);
  launch.combine_by(work.op).numbers({identity});
  launch.run_turns(items, element_count(work.window.size), tap_cost);
}

bool is_depthwise(const Conv& work) {
  return work.filter.shape(0) == work.in.shape(-1) && work.filter.shape(2) == 1 &&
         work.filter.stride(0) == 1 && work.filter.shape(1) <= contraction_block;
}

void depthwise(const Conv& work) {
  auto [launch, items, tap_cost] = OnChannels("depthwise", work);
  launch.define("FILTER", work.filter.dtype()).tensor(work.filter);
  launch.numbers({work.filter.stride(1)}).tensor(work.bias);
  launch.run_items(items, work.filter.shape(1) * tap_cost);
}

/// The windows are the rows of a product. The tiled kernel gathers them itself. For matrix units
/// and the other kernels they are written to memory, a bounded number at a time.
void convolve_as_product(const Conv& work) {
  constexpr std::int64_t max_elements = 32 << 20;
  const Gpu& gpu = Gpu::current();
  const Tensor in = gpu.buffers().resident(work.in);
  const std::int64_t groups = work.filter.shape(0);
  const std::int64_t k = work.filter.shape(1);
  const std::int64_t n = work.filter.shape(2);
  const std::int64_t pixels = work.out.size() / (groups * n);
  const Tensor out = *work.out.try_reshape({pixels, groups, n});
  const Tensor bias = work.bias ? *work.bias.try_reshape({groups, n}) : Tensor();
  const auto multiply = [&](const Tensor& rows, const Tensor& part) {
    gpu.launch(primitive::Matmul{rows.move_axis(1, 0), work.filter, bias, part.move_axis(1, 0)});
  };
  if (is_pointwise(work.window)) return multiply(*in.try_reshape({pixels, groups, k}), out);

  const std::int64_t channels = in.shape(-1) / groups;
  const Tensor by_group = out.move_axis(1, 0);
  const auto rows_with = [&](const Dims& strides) {
    return in.as_strided({groups, pixels, k}, strides);
  };
  if (is_best_in_tiles({rows_with({k, groups * k, 1}), work.filter, bias, by_group})) {
    return multiply_windows({rows_with({channels, in.shape(-1), 1}), work.filter, bias, by_group},
                            words_of(work.window, in, work.out), work.window.size.size(), channels);
  }

  const DType bits = bits_type(in.dtype());
  const std::int64_t width = gpu.is_cpu() ? 1 : std::min<std::int64_t>(channels, 32);
  const std::int64_t step = ceil_div(max_elements, groups * k);
  for (std::int64_t first = 0; first < pixels; first += step) {
    const Tensor rows =
        gpu.buffers().empty(in.dtype(), {std::min(step, pixels - first), groups, k});
    const std::int64_t lines = rows.size() / channels;
    start("unfold", work.window, in.bit_cast(bits), work.out, rows.bit_cast(bits), lines)
        .numbers({first, groups, width})
        .run_items(lines * width,
                   2 * ceil_div(channels, width) + words_per_axis * work.window.size.size());
    multiply(rows, out.slice(0, first, rows.shape(0)));
  }
}

}  // namespace

void add_window_kernels(Backend& backend) {
  backend.add<Conv>(
      {"conv.depthwise", "each channel has a filter of its own", depthwise, 1, is_depthwise});
  backend.add<Conv>({"conv.product", "windows become the rows of a product", convolve_as_product});
  backend.add<primitive::Pool>({"pool.items", "an item for a few channels of each result", pool});
}

}  // namespace anybf16::gpu
