// Operators on boxes. Those are read on the host, since they decide how much work there is.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "core/element.hpp"
#include "core/host_memory.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"
#include "ops/reduce.hpp"
#include "ops/sampling.hpp"

namespace anybf16::onnx_import {
namespace {

struct Box {
  float top, left, bottom, right;

  float area() const { return (bottom - top) * (right - left); }
};

Box box_at(const float* numbers, bool centred) {
  const auto [a, b, c, d] = std::array{numbers[0], numbers[1], numbers[2], numbers[3]};
  if (centred) return {b - d / 2, a - c / 2, b + d / 2, a + c / 2};
  return {std::min(a, c), std::min(b, d), std::max(a, c), std::max(b, d)};
}

/// The boxes that one class has kept. Each side is a list of its own, so that vectors can read
/// them.
class KeptBoxes {
 public:
  std::int64_t size() const { return std::ssize(tops_); }

  /// Unless it overlaps an earlier one by more than `most_overlap` of their union.
  bool try_to_add(const Box& box, float most_overlap) {
    constexpr std::int64_t run = 64;
    for (std::int64_t first = 0; first < size(); first += run) {
      int suppressors = 0;
      for (std::int64_t i = first; i < std::min(size(), first + run); ++i) {
        const Box kept{tops_[i], lefts_[i], bottoms_[i], rights_[i]};
        const float height = std::min(box.bottom, kept.bottom) - std::max(box.top, kept.top);
        const float width = std::min(box.right, kept.right) - std::max(box.left, kept.left);
        const float shared = height * width;
        suppressors += int{height > 0} & int{width > 0} &
                       int{shared / (box.area() + kept.area() - shared) > most_overlap};
      }
      if (suppressors > 0) return false;
    }
    tops_.push_back(box.top);
    lefts_.push_back(box.left);
    bottoms_.push_back(box.bottom);
    rights_.push_back(box.right);
    return true;
  }

 private:
  std::vector<float> tops_, lefts_, bottoms_, rights_;
};

void non_max_suppression(Builder& n) {
  n.compute(DType::i64, [centred = n.flag("center_point_box")](const Call& in) {
    require(in[1].rank() == 3 && in[0].shape() == Dims{in[1].shape(0), in[1].shape(2), 4},
            "boxes {} do not suit scores {}", in[0], in[1]);
    const Tensor boxes = ops::on_host(in[0], DType::f32);
    const Tensor scores = ops::on_host(in[1], DType::f32);
    const std::int64_t most = in[2] ? ops::to_int(in[2]) : 0;
    const auto most_overlap = static_cast<float>(in[3] ? ops::to_double(in[3]) : 0);
    const std::optional<double> least_score =
        in[4] ? std::optional(ops::to_double(in[4])) : std::nullopt;
    const std::int64_t count = scores.shape(2);
    require_memory(element_count({scores.size(), 3 * sizeof(std::int64_t)}));

    std::vector<std::int64_t> chosen;
    for (std::int64_t line = 0; line * count < scores.size(); ++line) {
      const std::int64_t image = line / scores.shape(1);
      const float* own = scores.data<float>() + line * count;
      // A heap, since few of them may be needed. Of equal scores, the first is the best.
      std::vector<std::pair<float, std::int64_t>> candidates;
      for (std::int64_t i = 0; i < count; ++i) {
        if (least_score ? own[i] > *least_score : !std::isnan(own[i]))
          candidates.emplace_back(own[i], -i);
      }
      std::ranges::make_heap(candidates);
      for (KeptBoxes kept; !candidates.empty() && kept.size() < most; candidates.pop_back()) {
        std::ranges::pop_heap(candidates);
        const std::int64_t best = -candidates.back().second;
        if (kept.try_to_add(box_at(boxes.data<float>() + (image * count + best) * 4, centred),
                            most_overlap))
          chosen.insert(chosen.end(), {image, line % scores.shape(1), best});
        if (candidates.size() % 256 == 0) Interruptible::poll();
      }
    }
    return ops::reshape(ops::from_ints(chosen), {std::ssize(chosen) / 3, 3});
  });
}

struct RoiSettings {
  Dims bins;
  std::int64_t samples;  ///< Along each axis of a bin. Zero for about one in each pixel.
  float scale;
  bool half_pixel;
  bool takes_maximum;
};

/// Along one axis of a region: for each bin, two taps for each of its samples.
struct RoiTaps {
  RoiTaps(const RoiSettings& settings, int axis, const float* corners, std::int64_t extent) {
    const float shift = settings.half_pixel ? 0.5F : 0;
    const float start = corners[1 - axis] * settings.scale - shift;
    const float length = corners[3 - axis] * settings.scale - shift - start;
    const float bin = (settings.half_pixel ? length : std::max(length, 1.0F)) /
                      static_cast<float>(settings.bins[axis]);
    constexpr float most_samples = 1 << 20;
    require(std::isfinite(bin) && bin < most_samples, "a region of {} pixels is too large", length);
    const std::int64_t samples = settings.samples > 0
                                     ? settings.samples
                                     : static_cast<std::int64_t>(std::ceil(std::max(bin, 0.0F)));
    per_bin = 2 * samples;
    require_memory(element_count({settings.bins[axis], per_bin, sizeof(taps[0])}));
    for (std::int64_t i = 0; i < settings.bins[axis] * samples; ++i) {
      const std::int64_t whole_bins = i / samples;
      const float at = start + static_cast<float>(whole_bins) * bin +
                       (static_cast<float>(i % samples) + 0.5F) * bin / static_cast<float>(samples);
      const bool counts = at >= -1 && at <= static_cast<float>(extent);
      const float inside = counts ? std::clamp<float>(at, 0, extent - 1) : 0;
      const std::int64_t low = std::min(static_cast<std::int64_t>(inside), extent - 1);
      const float share = inside - static_cast<float>(low);
      taps.emplace_back(low, counts ? 1 - share : 0);
      taps.emplace_back(std::min(low + 1, extent - 1), counts ? share : 0);
    }
  }

  std::span<const std::pair<std::int64_t, float>> of_bin(std::int64_t bin) const {
    return std::span(taps).subspan(bin * per_bin, per_bin);
  }

  std::int64_t per_bin;
  std::vector<std::pair<std::int64_t, float>> taps;  ///< A pixel and its weight.
};

/// [bins, channels] of an image that is [height, width, channels].
Tensor pool_region(const Tensor& image, const float* corners, const RoiSettings& settings) {
  const DType wide = accumulator_type(image.dtype());
  const RoiTaps down(settings, 0, corners, image.shape(0));
  const RoiTaps across(settings, 1, corners, image.shape(1));
  const Dims shape{element_count(settings.bins), element_count({down.per_bin, across.per_bin})};
  if (shape[1] == 0) return ops::scalar(0, wide);
  const Tensor pixels = Tensor::empty(DType::i64, shape);
  const Tensor weights = Tensor::empty(DType::f32, shape);
  const float samples = settings.takes_maximum ? 1 : static_cast<float>(shape[1]) / 4;
  for (std::int64_t bin = 0, i = 0; bin < shape[0]; ++bin) {
    for (const auto& [y, y_weight] : down.of_bin(bin / settings.bins[1])) {
      for (const auto& [x, x_weight] : across.of_bin(bin % settings.bins[1])) {
        pixels.data<std::int64_t>()[i] = y * image.shape(1) + x;
        weights.data<float>()[i++] = y_weight * x_weight / samples;
      }
    }
  }
  const Tensor table = ops::flatten(image, 2);
  if (!settings.takes_maximum) return ops::mix_rows(table, pixels, ops::convert(weights, wide));
  // The standard takes the greatest weighted pixel, and not the greatest sample.
  const Tensor terms =
      ops::mix_rows(table, ops::flatten(pixels, 2), ops::flatten(ops::convert(weights, wide), 2));
  return ops::reduce(Op::maximum, ops::reshape(terms, shape + Dims{image.shape(2)}), {1}, false);
}

void roi_align(Builder& n) {
  const RoiSettings settings{
      .bins = {n.integer("output_height"), n.integer("output_width")},
      .samples = n.integer("sampling_ratio"),
      .scale = static_cast<float>(n.real("spatial_scale")),
      .half_pixel = n.version() >= 16 && n.choice("coordinate_transformation_mode",
                                                  {"half_pixel", "output_half_pixel"}) == 0,
      .takes_maximum = n.choice("mode", {"avg", "max"}) == 1};
  require(element_count(settings.bins) > 0, "the output's height and width must be positive");
  n.compute(same_rank([settings](const Call& in) {
    require(
        is_float(in[0].dtype()) && in[0].rank() == 4 && in[0].shape(2) > 0 && in[0].shape(3) > 0,
        "expected images, got {}", in[0]);
    require(in[1].shape() == Dims{in[2].size(), 4}, "regions {} do not suit their indices {}",
            in[1], in[2]);
    const Tensor images = ops::contiguous(in[0].move_axis(1, -1));
    const Tensor corners = ops::on_host(in[1], DType::f32);
    const Tensor out =
        ops::allocate(in[0].dtype(), {in[2].size(), element_count(settings.bins), images.shape(3)});
    for (std::int64_t region = 0; const std::int64_t image : ops::to_ints(in[2])) {
      const Tensor pooled =
          pool_region(images.at(0, image), corners.data<float>() + 4 * region, settings);
      ops::copy_into(ops::convert(pooled, out.dtype()), out.at(0, region++));
      Interruptible::poll();
    }
    return ops::reshape(out, Dims{out.shape(0)} + settings.bins + Dims{out.shape(2)})
        .move_axis(-1, 1);
  }));
}

}  // namespace

Operators detection_operators() {
  static constexpr Operator rows[] = {
      {"NonMaxSuppression", 10, non_max_suppression},
      {"RoiAlign", 10, roi_align},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
