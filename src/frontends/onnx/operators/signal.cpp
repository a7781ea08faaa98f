// Spectra. A signal's last axis has its real part, and perhaps an imaginary one.
#include <algorithm>
#include <cmath>

#include "core/element.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/elementwise.hpp"
#include "ops/fourier.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::onnx_import {
namespace {

void require_signal(const Tensor& x) {
  require(is_float(x.dtype()) && x.rank() >= 2 && (x.shape(-1) == 1 || x.shape(-1) == 2),
          "a signal's last axis must have one or two floats, unlike that of {}", x);
}

/// Of [parts, length, others...].
Tensor spectrum_of(const Tensor& x, bool inverse) {
  const Tensor columns =
      ops::reshape(ops::widen(x), x.shape().first(2) + Dims{element_count(x.shape().from(2))});
  return ops::reshape(ops::fourier_transform(columns, inverse), Dims{2} + x.shape().from(1));
}

/// Cut, or continued with zeros, along axis 1.
Tensor with_length(const Tensor& x, std::int64_t length) {
  Dims after = Dims::filled(x.rank(), 0);
  after[1] = length - x.shape(1);
  return ops::pad(x, Dims::filled(x.rank(), 0), after);
}

/// The spectrum of a real signal of `length`, from its first half.
Tensor whole_spectrum(const Tensor& given, std::int64_t length) {
  const Tensor half = with_length(given, length / 2 + 1);
  const Tensor mirrored = half.slice(1, 1, (length - 1) / 2).flip(1);
  const Tensor conjugate = ops::stack(
      {mirrored.at(0, 0), ops::map([](Expr v) { return negative(v); }, mirrored.at(0, 1))}, 0);
  return ops::concat(std::array{&half, &conjugate}, 1);
}

void dft(Builder& n) {
  n.attribute_as_input("axis", 2);
  n.compute(
      same_rank([inverse = n.flag("inverse"), one_sided = n.flag("onesided")](const Call& in) {
        require_signal(in[0]);
        const int axis = in[0].resolve(in[2] ? ops::to_int(in[2]) : -2);
        require(axis + 1 < in[0].rank(),
                "the last axis holds the parts of a number, and cannot be transformed");
        require(!one_sided || in[0].shape(-1) == (inverse ? 2 : 1),
                "a one-sided transform takes a real signal, and its inverse a complex one");
        const bool gives_real = inverse && one_sided;
        const Tensor x = in[0].move_axis(axis, 0).move_axis(-1, 0);
        const std::int64_t length = in[1]        ? ops::to_int(in[1])
                                    : gives_real ? 2 * (x.shape(1) - 1)
                                                 : x.shape(1);
        require(length > 0, "the length of a transform must be positive, not {}", length);

        Tensor y =
            spectrum_of(gives_real ? whole_spectrum(x, length) : with_length(x, length), inverse);
        if (one_sided) y = inverse ? y.slice(0, 0, 1) : y.slice(1, 0, length / 2 + 1);
        const auto finish = [&](Expr v) {
          return cast(v / static_cast<double>(length), in[0].dtype());
        };
        return (inverse ? ops::map(finish, y) : ops::convert(y, in[0].dtype()))
            .move_axis(0, -1)
            .move_axis(0, axis);
      }));
}

void stft(Builder& n) {
  require(n.has_input(2) || n.has_input(3), "a window or a frame_length must be given");
  n.compute([one_sided = n.flag("onesided")](const Call& in) {
    // PyTorch's exporters leave out the last axis of a real signal.
    const Tensor x = in[0].rank() == 2 ? in[0].unsqueeze(-1) : in[0];
    require_signal(x);
    const std::int64_t step = ops::to_int(in[1]);
    const std::int64_t length = in[3] ? ops::to_int(in[3]) : in[2].size();
    require(x.rank() == 3 && step > 0 && length > 0 && length <= x.shape(1),
            "{} has no frames of {} at steps of {}", in[0], length, step);
    require(!in[2] || in[2].shape() == Dims{length}, "the window {} does not suit frames of {}",
            in[2], length);
    const Tensor frames = x.as_strided(
        {x.shape(2), length, x.shape(0), (x.shape(1) - length) / step + 1},
        {x.stride(2), x.stride(1), x.stride(0), x.stride(1) * std::min(step, x.shape(1))});
    const Tensor windowed =
        !in[2] ? frames
               : ops::map([](Expr v, Expr w) { return widen(v) * widen(w); },
                          ops::contiguous(frames), ops::reshape(in[2], {length, 1, 1}));
    const Tensor y = spectrum_of(windowed, false).slice(1, 0, one_sided ? length / 2 + 1 : length);
    return ops::convert(y, x.dtype()).transpose({2, 3, 1, 0});
  });
}

/// Triangles between whole bins of the spectrum, whose corners are evenly spaced in mels.
void mel_weight_matrix(Builder& n) {
  const DType dtype = *n.element_type("output_datatype");
  n.compute(dtype, [dtype](const Call& in) {
    constexpr double mels_in_a_decade = 2595;
    constexpr double corner_hertz = 700;
    const auto mels = [&](const Tensor& hertz) {
      return mels_in_a_decade * std::log10(1 + ops::to_double(hertz) / corner_hertz);
    };
    const std::int64_t bands = ops::to_int(in[0]);
    const std::int64_t length = ops::to_int(in[1]);
    const double rate = ops::to_double(in[2]);
    require(bands >= 0 && bands < INT32_MAX && length >= 0 && rate > 0,
            "the numbers of bins and the sample rate must be positive");
    const Tensor corners = Tensor::empty(DType::f64, {bands + 2});
    const double low = mels(in[3]);
    const double step = (mels(in[4]) - low) / static_cast<double>(bands + 2);
    for (std::int64_t i = 0; i < bands + 2; ++i) {
      const double hertz =
          corner_hertz *
          (std::pow(10, (low + static_cast<double>(i) * step) / mels_in_a_decade) - 1);
      corners.data<double>()[i] = std::floor((static_cast<double>(length) + 1) * hertz / rate);
    }
    const auto weight = [&](Expr row, Expr left, Expr centre, Expr right) {
      const Expr bin = as_real(row);
      const Expr slope =
          select(bin < centre, (bin - left) / (centre - left), (right - bin) / (right - centre));
      return cast(select(bin == centre, bin.constant(1), maximum(slope, 0.0)), dtype);
    };
    return ops::map(weight, ops::arange(length / 2 + 1).unsqueeze(1), corners.slice(0, 0, bands),
                    corners.slice(0, 1, bands), corners.slice(0, 2, bands));
  });
}

}  // namespace

Operators signal_operators() {
  static constexpr Operator rows[] = {
      {"DFT", 17, dft},
      {"MelWeightMatrix", 17, mel_weight_matrix},
      {"STFT", 17, stft},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
