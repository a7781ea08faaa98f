// Convolution and pooling.
#include "frontends/onnx/operators/window.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "core/element.hpp"
#include "core/shapes.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/indexing.hpp"
#include "ops/movement.hpp"
#include "ops/reduce.hpp"
#include "ops/window.hpp"

namespace anybf16::onnx_import {
namespace {

using ops::Window;

using graph::WindowAttributes;

template <bool transposed>
void conv(Builder& n) {
  n.compute(graph::Conv{window_of(n), n.integer("group"), transposed});
}

void max_pool(Builder& n) {
  n.compute({n.dtype(), DType::i64},
            same_rank([attributes = window_of(n),
                       column_major = n.flag("storage_order")](const Call& in) {
              const Window window = attributes->pooling(in[0]);
              const Tensor maxima = ops::pool(Op::maximum, in[0], window);
              if (in.outputs().size() > 1) {
                Dims order = Dims::range(0, in[0].rank());
                if (column_major) std::reverse(order.begin() + 2, order.end());
                in.set_output(1, ops::positions_of_maxima(in[0], maxima, window,
                                                          dense_strides(in[0].shape(), order)));
              }
              return maxima;
            }));
}

void average_pool(Builder& n) {
  n.compute(same_rank(
      [attributes = window_of(n), count_pads = n.flag("count_include_pad")](const Call& in) {
        Window window = attributes->pooling(in[0]);
        const Tensor sums = ops::pool(Op::add, in[0], window);
        // Pooling ones over what counts gives each window's divisor.
        Dims counted = Dims{1, 1} + in[0].shape().from(2);
        const Window asked = attributes->padded(in[0]);
        for (int axis = 0; axis < window.size.size() && count_pads; ++axis) {
          counted[2 + axis] += std::exchange(window.pads_before[axis], 0) + asked.pads_after[axis];
          window.pads_after[axis] -= asked.pads_after[axis];
        }
        return ops::map([&](Expr sum, Expr count) { return cast(sum / count, in[0].dtype()); },
                        sums, ops::pool(Op::add, ops::full(counted, 1, sums.dtype()), window));
      }));
}

/// The p-th root of `sum_of`(|x|^p).
template <class Sum>
void lp(Builder& n, const Sum& sum_of) {
  n.compute(same_rank([sum_of, p = static_cast<double>(n.integer("p"))](const Call& in) {
    const auto power = [&](Expr x) { return p == 1 ? abs(widen(x)) : pow(abs(widen(x)), p); };
    const auto root = [&](Expr sum) { return cast(p == 1 ? sum : pow(sum, 1 / p), in[0].dtype()); };
    return ops::map(root, sum_of(ops::map(power, in[0])));
  }));
}

void lp_pool(Builder& n) {
  lp(n, [attributes = window_of(n)](const Tensor& x) {
    return ops::pool(Op::add, x, attributes->pooling(x));
  });
}

Dims spatial_axes(const Tensor& x) { return Dims::range(2, x.rank()); }

void global_lp_pool(Builder& n) {
  lp(n, [](const Tensor& x) { return ops::reduce(Op::add, x, spatial_axes(x), true); });
}

void global_average_pool(Builder& n) {
  n.compute(same_rank([](const Call& in) {
    return ops::convert(ops::mean(in[0], spatial_axes(in[0]), true), in[0].dtype());
  }));
}

void global_max_pool(Builder& n) {
  n.compute(same_rank([](const Call& in) {
    return ops::convert(ops::reduce(Op::maximum, in[0], spatial_axes(in[0]), true), in[0].dtype());
  }));
}

/// As in PyTorch and ONNX Runtime, the indices are into the result, whatever gives that its shape.
void max_unpool(Builder& n) {
  n.compute(same_rank([attributes = window_of(n)](const Call& in) {
    const Window window = attributes->padded(in[0]);
    Dims shape = in[0].shape();
    for (int axis = 0; axis < window.size.size(); ++axis) {
      shape[2 + axis] = element_count({shape[2 + axis], window.strides[axis]}) -
                        window.strides[axis] + window.size[axis] - window.pads_before[axis] -
                        window.pads_after[axis];
    }
    if (in[2]) shape = ops::to_dims(in[2]);
    require(shape.size() == in[0].rank() && in[1].shape() == in[0].shape(),
            "indices {} and shape {} do not suit {}", in[1], shape, in[0]);
    const auto flat = [](const Tensor& x) { return ops::reshape(x, {x.size()}); };
    return ops::reshape(ops::scatter_elements(flat(ops::full(shape, 0, in[0].dtype())), flat(in[1]),
                                              flat(in[0]), 0),
                        shape);
  }));
}

/// Adds each tap of all the windows to the image, in the order of the taps.
void col2im(Builder& n) {
  n.compute([attributes = window_of(n)](const Call& in) {
    WindowAttributes sized = *attributes;
    sized.size = ops::to_dims(in[2]);
    const Dims extents = ops::to_dims(in[1]);
    const Tensor like_image = ops::full(Dims{1, 1} + extents, 0, in[0].dtype());
    const Window window = sized.padded(like_image);
    const Dims positions = ops::window_positions(window, like_image);
    const std::int64_t taps = element_count(window.size);
    require(in[0].rank() == 3 && in[0].shape(1) % taps == 0 &&
                in[0].shape(2) == element_count(positions),
            "{} does not hold {} windows of {}", in[0], positions, window.size);
    Dims shape{in[0].shape(0), in[0].shape(1) / taps};
    const Tensor columns = ops::reshape(in[0], shape + Dims{taps} + positions);
    for (int axis = 0; axis < extents.size(); ++axis)
      shape.push_back(window.pads_before[axis] + extents[axis] + window.pads_after[axis]);

    Tensor image = ops::writable(ops::full(shape, 0, accumulator_type(in[0].dtype())));
    const Program add =
        make_program([](Expr sum, Expr x) { return sum + widen(x); }, image.dtype(), in[0].dtype());
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      Tensor covered = image;
      std::int64_t rest = tap;
      for (int axis = extents.size() - 1; axis >= 0; rest /= window.size[axis--])
        covered = covered.slice(2 + axis, rest % window.size[axis] * window.dilations[axis],
                                positions[axis], window.strides[axis]);
      const Tensor terms = columns.at(2, tap);
      ops::evaluate_into(add, std::array{&std::as_const(covered), &terms}, covered);
      Interruptible::poll();
    }
    for (int axis = 0; axis < extents.size(); ++axis)
      image = image.slice(2 + axis, window.pads_before[axis], extents[axis]);
    return ops::convert(image, in[0].dtype());
  });
}

}  // namespace

std::shared_ptr<const WindowAttributes> window_of(const Builder& n) {
  return std::make_shared<WindowAttributes>(
      WindowAttributes{.size = n.find<Dims>("kernel_shape"),
                       .strides = n.find<Dims>("strides"),
                       .dilations = n.find<Dims>("dilations"),
                       .pads = n.find<Dims>("pads"),
                       .output_padding = n.find<Dims>("output_padding"),
                       .output_shape = n.find<Dims>("output_shape"),
                       .auto_pad = n.choice<WindowAttributes::AutoPad>(
                           "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}),
                       .ceil_mode = n.flag("ceil_mode")});
}

Operators window_operators() {
  static constexpr Operator rows[] = {
      {"AveragePool", 1, average_pool},
      {"Col2Im", 18, col2im},
      {"Conv", 1, conv<false>},
      {"ConvTranspose", 1, conv<true>},
      {"GlobalAveragePool", 1, global_average_pool},
      {"GlobalLpPool", 2, global_lp_pool},
      {"GlobalMaxPool", 1, global_max_pool},
      {"LpPool", 2, lp_pool},
      {"MaxPool", 1, max_pool},
      {"MaxUnpool", 9, max_unpool},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
