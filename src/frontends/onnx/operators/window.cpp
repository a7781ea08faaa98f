// Convolution and pooling.
#include <algorithm>
#include <utility>

#include "core/shapes.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/conv_transpose.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/reduce.hpp"
#include "ops/window.hpp"

namespace anybf16::onnx_import {
namespace {

using ops::Window;

/// The attributes that describe a window. What they leave open depends on the input's shape.
class WindowAttributes {
 public:
  explicit WindowAttributes(const Builder& n)
      : size_(n.find<Dims>("kernel_shape")),
        strides_(n.find<Dims>("strides")),
        dilations_(n.find<Dims>("dilations")),
        pads_(n.find<Dims>("pads")),
        output_padding_(n.find<Dims>("output_padding")),
        output_shape_(n.find<Dims>("output_shape")),
        auto_pad_(n.choice<AutoPad>("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})),
        ceil_mode_(n.flag("ceil_mode")) {}

  /// With the pads that the model asks for.
  Window padded(const Tensor& x, const Tensor& filter = {}) const {
    Window window = as_given(x, filter);
    for (int axis = 0; axis < window.size.size() && keeps_size(); ++axis) {
      const std::int64_t extent = x.shape(2 + axis);
      const std::int64_t last_start =
          (ceil_div(extent, window.strides[axis]) - 1) * window.strides[axis];
      share_padding(window, axis,
                    std::max<std::int64_t>(last_start + span_of(window, axis) - extent, 0));
    }
    return window;
  }

  /// With the further padding that lets `ceil_mode` have its last window, unless that one would
  /// start outside the input.
  Window pooling(const Tensor& x) const {
    Window window = padded(x);
    for (int axis = 0; axis < window.size.size() && ceil_mode_; ++axis) {
      const std::int64_t stride = window.strides[axis];
      const std::int64_t input_end = window.pads_before[axis] + x.shape(2 + axis);
      const std::int64_t room = input_end + window.pads_after[axis] - span_of(window, axis);
      const std::int64_t last_start = round_up(room, stride);
      if (last_start < input_end) window.pads_after[axis] += last_start - room;
    }
    return window;
  }

  Window transposed(const Tensor& x, const Tensor& filter) const {
    Window window = as_given(x, filter);
    const int rank = window.size.size();
    const Dims extra = output_padding_.value_or(Dims::filled(rank, 0));
    require(extra.size() == rank && (!output_shape_ || output_shape_->size() >= rank),
            "output_padding or output_shape does not suit {}", x);
    for (int axis = 0; axis < rank; ++axis) {
      const std::int64_t stretched = element_count({x.shape(2 + axis), window.strides[axis]});
      const std::int64_t full =
          stretched - window.strides[axis] + span_of(window, axis) + element_count({extra[axis]});
      if (output_shape_) {
        share_padding(window, axis, full - element_count({output_shape_->end()[axis - rank]}));
      } else if (keeps_size()) {
        share_padding(window, axis, full - stretched);
      }
      window.pads_after[axis] -= extra[axis];
    }
    return window;
  }

 private:
  enum class AutoPad { none, valid, same_upper, same_lower };

  bool keeps_size() const { return auto_pad_ >= AutoPad::same_upper; }

  Window as_given(const Tensor& x, const Tensor& filter) const {
    require(x.rank() >= 3, "expected [batch, channels, spatial...], got {}", x);
    require(!filter || filter.rank() == x.rank(), "filter {} does not suit {}", filter, x);
    require(size_ || filter, "attribute \"kernel_shape\" is missing");
    const int rank = x.rank() - 2;
    const Dims ones = Dims::filled(rank, 1);
    const Dims pads = pads_ && auto_pad_ == AutoPad::none ? *pads_ : Dims::filled(2 * rank, 0);
    const Window window{size_ ? *size_ : filter.shape().from(2), strides_.value_or(ones),
                        dilations_.value_or(ones), pads.first(pads.size() / 2),
                        pads.from(pads.size() / 2)};
    ops::check_window(window, x);
    return window;
  }

  /// A result that is longer than the full one grows at its end.
  void share_padding(Window& window, int axis, std::int64_t total) const {
    const std::int64_t before = auto_pad_ == AutoPad::same_upper ? total / 2 : total - total / 2;
    window.pads_before[axis] = std::max<std::int64_t>(before, 0);
    window.pads_after[axis] = total - window.pads_before[axis];
  }

  std::optional<Dims> size_;
  std::optional<Dims> strides_;
  std::optional<Dims> dilations_;
  std::optional<Dims> pads_;
  std::optional<Dims> output_padding_;
  std::optional<Dims> output_shape_;
  AutoPad auto_pad_;
  bool ceil_mode_;
};

/// Convolution or its transpose. `pack` prepares a constant filter once, in the named `form`.
void convolution(Builder& n, const graph::Function& function, std::string_view form,
                 Tensor (*pack)(const Tensor& filter, std::int64_t groups)) {
  const std::int64_t groups = n.integer("group");
  n.set_output(n.call({n.input(0), n.stored_weights(1), n.input(2)}, n.dtype(), function,
                      {fmt::format("{} of {} groups", form, groups),
                       [=](const Tensor& filter) { return pack(filter, groups); }}));
}

void conv(Builder& n) {
  const auto function = [groups = n.integer("group"),
                         attributes = WindowAttributes(n)](const Call& in) {
    return ops::conv(in[0], in[1], in[2], attributes.padded(in[0], in[1]), groups);
  };
  convolution(n, function, "filter", ops::pack_filter);
}

void conv_transpose(Builder& n) {
  const auto function = [groups = n.integer("group"),
                         attributes = WindowAttributes(n)](const Call& in) {
    return ops::conv_transpose(in[0], in[1], in[2], attributes.transposed(in[0], in[1]), groups);
  };
  convolution(n, function, "transposed filter", ops::pack_transposed_filter);
}

void max_pool(Builder& n) {
  n.compute({n.dtype(), DType::i64}, [attributes = WindowAttributes(n),
                                      column_major = n.flag("storage_order")](const Call& in) {
    const Window window = attributes.pooling(in[0]);
    const Tensor maxima = ops::pool(Op::maximum, in[0], window);
    if (in.outputs().size() > 1) {
      Dims order = Dims::range(0, in[0].rank());
      if (column_major) std::reverse(order.begin() + 2, order.end());
      in.set_output(
          1, ops::positions_of_maxima(in[0], maxima, window, dense_strides(in[0].shape(), order)));
    }
    return maxima;
  });
}

void average_pool(Builder& n) {
  n.compute(
      [attributes = WindowAttributes(n), count_pads = n.flag("count_include_pad")](const Call& in) {
        Window window = attributes.pooling(in[0]);
        const Tensor sums = ops::pool(Op::add, in[0], window);
        // Pooling ones over what counts gives each window's divisor.
        Dims counted = Dims{1, 1} + in[0].shape().from(2);
        const Window asked = attributes.padded(in[0]);
        for (int axis = 0; axis < window.size.size() && count_pads; ++axis) {
          counted[2 + axis] += std::exchange(window.pads_before[axis], 0) + asked.pads_after[axis];
          window.pads_after[axis] -= asked.pads_after[axis];
        }
        return ops::map([&](Expr sum, Expr count) { return cast(sum / count, in[0].dtype()); },
                        sums, ops::pool(Op::add, ops::full(counted, 1, sums.dtype()), window));
      });
}

/// The p-th root of `sum_of`(|x|^p).
template <class Sum>
void lp(Builder& n, Sum sum_of) {
  n.compute([sum_of, p = static_cast<double>(n.integer("p"))](const Call& in) {
    const auto power = [&](Expr x) { return p == 1 ? abs(widen(x)) : pow(abs(widen(x)), p); };
    const auto root = [&](Expr sum) { return cast(p == 1 ? sum : pow(sum, 1 / p), in[0].dtype()); };
    return ops::map(root, sum_of(ops::map(power, in[0])));
  });
}

void lp_pool(Builder& n) {
  lp(n, [attributes = WindowAttributes(n)](const Tensor& x) {
    return ops::pool(Op::add, x, attributes.pooling(x));
  });
}

Dims spatial_axes(const Tensor& x) { return Dims::range(2, x.rank()); }

void global_lp_pool(Builder& n) {
  lp(n, [](const Tensor& x) { return ops::reduce(Op::add, x, spatial_axes(x), true); });
}

void global_average_pool(Builder& n) {
  n.compute([](const Call& in) {
    return ops::convert(ops::mean(in[0], spatial_axes(in[0]), true), in[0].dtype());
  });
}

void global_max_pool(Builder& n) {
  n.compute([](const Call& in) {
    return ops::convert(ops::reduce(Op::maximum, in[0], spatial_axes(in[0]), true), in[0].dtype());
  });
}

}  // namespace

Operators window_operators() {
  static constexpr Operator rows[] = {
      {"AveragePool", 1, average_pool},
      {"Conv", 1, conv},
      {"ConvTranspose", 1, conv_transpose},
      {"GlobalAveragePool", 1, global_average_pool},
      {"GlobalLpPool", 2, global_lp_pool},
      {"GlobalMaxPool", 1, global_max_pool},
      {"LpPool", 2, lp_pool},
      {"MaxPool", 1, max_pool},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
