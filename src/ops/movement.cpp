#include "ops/movement.hpp"

#include <algorithm>
#include <array>

#include "core/shapes.hpp"
#include "ops/devices.hpp"
#include "ops/host.hpp"
#include "ops/indexing.hpp"

namespace anybf16::ops {
namespace {

/// The element that stands at `position` of an axis that is continued past its ends.
std::int64_t source_of(std::int64_t position, std::int64_t extent, PadMode mode) {
  if (mode == PadMode::edge || extent == 1)
    return std::clamp<std::int64_t>(position, 0, extent - 1);
  const std::int64_t period = mode == PadMode::wrap ? extent : 2 * extent - 2;
  const std::int64_t phase = (position % period + period) % period;
  return phase < extent ? phase : period - phase;
}

/// Writes `count` positions of `axis` from `first` on, whose elements from `start` on are `inside`.
void continue_axis(const Tensor& padded, int axis, const Tensor& inside, std::int64_t start,
                   std::int64_t first, std::int64_t count, PadMode mode) {
  const Tensor indices = Tensor::empty(DType::i64, {count});
  for (std::int64_t i = 0; i < count; ++i) {
    indices.data<std::int64_t>()[i] = source_of(first + i - start, inside.shape(axis), mode);
  }
  copy_into(gather(inside, indices, axis), padded.slice(axis, first, count));
}

}  // namespace

void copy_into(const Tensor& from, const Tensor& to) {
  launch_into(to, primitive::Copy{to.is_on_host() ? to_host(from) : from, to});
}

Tensor copy(const Tensor& x) {
  Tensor result = allocate_for(std::array{&x}, x.dtype(), x.shape());
  copy_into(x, result);
  return result;
}

Tensor contiguous(const Tensor& x) { return x.is_contiguous() ? x : copy(x); }

Tensor writable(Tensor x) {
  if (x.is_sole_owner() && &backend_of(x) == &current_backend()) return x;
  Tensor result = laid_out_like(x, allocate(x.dtype(), x.shape()));
  copy_into(x, result);
  return result;
}

Tensor reshape(const Tensor& x, const Dims& shape) {
  if (std::optional<Tensor> view = x.try_reshape(shape)) return *std::move(view);
  return *copy(x).try_reshape(shape);
}

Tensor flatten(const Tensor& x, int axis) {
  return reshape(x, {element_count(x.shape().first(axis)), element_count(x.shape().from(axis))});
}

Tensor concat(std::span<const Tensor* const> parts, std::int64_t axis, std::span<KvCache> caches) {
  const Tensor& first = *parts[0];
  const int a = first.resolve(axis);
  Dims shape = first.shape();
  std::int64_t total = 0;
  for (const Tensor* part : parts) {
    if (part->rank() == first.rank()) shape[a] = part->shape()[a];
    require(part->dtype() == first.dtype() && part->shape() == shape,
            "cannot join {} and {} along axis {}", first, *part, axis);
    require(!__builtin_add_overflow(total, shape[a], &total), "the result has too many elements");
  }
  for (KvCache& cache : caches) {
    if (!cache.holds(first) || cache.axis != a || cache.spare() < total - cache.length) continue;
    for (const Tensor* part : parts.subspan(1)) {
      copy_into(*part, cache.storage.slice(a, cache.length, part->shape()[a]));
      cache.length += part->shape()[a];
    }
    return cache.contents();
  }

  shape[a] = total;
  Tensor result = allocate_for(parts, first.dtype(), shape);
  if (first.shape()[a] > 1) result = laid_out_like(first, std::move(result));
  std::int64_t start = 0;
  for (const Tensor* part : parts) {
    copy_into(*part, result.slice(a, start, part->shape()[a]));
    start += part->shape()[a];
  }
  return result;
}

Tensor stack(std::vector<Tensor> parts, std::int64_t axis) {
  std::vector<const Tensor*> pointers;
  pointers.reserve(parts.size());
  for (Tensor& part : parts) pointers.push_back(&(part = part.unsqueeze(axis)));
  return concat(pointers, axis);
}

Tensor tile(const Tensor& x, const Dims& repeats) {
  require(repeats.size() == x.rank(), "repeats {} do not suit {}", repeats, x);
  Tensor result = x;
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (repeats[axis] == 1) continue;
    Dims shape = result.shape();
    Dims repeated = shape;
    repeated.insert(axis, repeats[axis]);
    shape[axis] = element_count({repeats[axis], shape[axis]});
    result = reshape(result.unsqueeze(axis).broadcast_to(repeated), shape);
  }
  return result;
}

Tensor pad(const Tensor& x, const Dims& before, const Dims& after, PadMode mode,
           const Tensor& value) {
  Tensor kept = x;
  Dims shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    const __int128 extent = __int128{shape[axis]} + before[axis] + after[axis];
    require(
        extent >= 0 && extent <= INT64_MAX && std::min(before[axis], after[axis]) >= -shape[axis],
        "pads {} and {} do not suit {}", before, after, x);
    const std::int64_t start = std::max<std::int64_t>(-before[axis], 0);
    const std::int64_t end = shape[axis] + std::min<std::int64_t>(after[axis], 0);
    kept = kept.slice(axis, start, std::max<std::int64_t>(end - start, 0));
    shape[axis] = static_cast<std::int64_t>(extent);
  }
  if (shape == kept.shape()) return kept;

  const bool fills = mode == PadMode::constant;
  require(!fills || !value || (value.size() == 1 && value.dtype() == x.dtype()),
          "the padding of {} must be one {}, not {}", x, x.dtype(), value);
  const Tensor filler = fills && value ? reshape(value, {}) : scalar(0, x.dtype());
  Tensor result = allocate_for(std::array{&x, &filler}, x.dtype(), shape);
  const auto start_of = [&](int axis) {
    return std::clamp<std::int64_t>(before[axis], 0, shape[axis]);
  };
  // `result` with only what `kept` has of its first `axes` axes.
  const auto within = [&](int axes) {
    Tensor part = result;
    for (int axis = 0; axis < axes; ++axis)
      part = part.slice(axis, start_of(axis), kept.shape(axis));
    return part;
  };
  copy_into(kept, within(x.rank()));
  // Each axis in turn grows from its middle to its whole extent.
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == kept.shape(axis)) continue;
    require(fills || kept.shape(axis) > 0, "cannot repeat the elements of empty axis {} of {}",
            axis, kept);
    const std::int64_t start = start_of(axis);
    const std::int64_t end = start + kept.shape(axis);
    for (const auto& [first, count] :
         {std::pair{std::int64_t{0}, start}, {end, shape[axis] - end}}) {
      if (fills) {
        copy_into(filler, within(axis).slice(axis, first, count));
      } else {
        continue_axis(within(axis), axis, within(axis + 1), start, first, count, mode);
      }
    }
  }
  return result;
}

}  // namespace anybf16::ops
