#include "ops/indexing.hpp"

#include <utility>

#include "core/element.hpp"
#include "ops/devices.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::ops {
namespace {

using primitive::Places;

Tensor as_indices(const Tensor& indices) {
  require(is_integer(indices.dtype()), "indices must be integers, not {}", indices);
  return convert(indices, DType::i64);
}

Dims zeros(int count) { return Dims::filled(count, 0); }

/// Whole slices of `x`. Its axes [first, first + count) are replaced by the axes of `indices` from
/// `shared` on; the `shared` axes before those run along with the first axes of `x`.
Places slices(const Tensor& x, int first, int count, const Tensor& indices, int shared,
              std::int64_t index_stride) {
  const Dims own = indices.shape().from(shared);
  const int end = first + count;
  const Dims shape = x.shape().first(first) + own + x.shape().from(end);
  return {
      x.as_strided(shape, x.strides().first(first) + zeros(own.size()) + x.strides().from(end)),
      indices.as_strided(shape, zeros(first - shared) + indices.strides() + zeros(x.rank() - end)),
      index_stride, x.shape().first(end).from(first), x.strides().first(end).from(first)};
}

Places element_places(const Tensor& x, const Tensor& indices, std::int64_t axis) {
  const int a = x.resolve(axis);
  bool fits = indices.rank() == x.rank();
  for (int i = 0; fits && i < x.rank(); ++i) fits = i == a || indices.shape(i) <= x.shape(i);
  require(fits, "indices {} do not suit axis {} of {}", indices, axis, x);
  Dims strides = x.strides();
  strides[a] = 0;
  return {
      x.as_strided(indices.shape(), strides), as_indices(indices), 0, {x.shape(a)}, {x.stride(a)}};
}

Places nd_places(const Tensor& x, const Tensor& indices, std::int64_t batch_axes) {
  require(
      batch_axes >= 0 && batch_axes < indices.rank() && batch_axes + indices.shape(-1) <= x.rank(),
      "indices {} do not suit {}", indices, x);
  const int shared = static_cast<int>(batch_axes);
  require(indices.shape().first(shared) == x.shape().first(shared),
          "indices {} and {} differ in their {} batch axes", indices, x, shared);
  const Tensor tuples = as_indices(indices);
  const int outer = tuples.rank() - 1;
  return slices(x, shared, static_cast<int>(tuples.shape(-1)),
                tuples.as_strided(tuples.shape().first(outer), tuples.strides().first(outer)),
                shared, tuples.stride(-1));
}

Tensor read(const Places& places) {
  Tensor out = allocate_for(std::array{&places.table, &places.indices}, places.table.dtype(),
                            places.table.shape());
  launch_into(out, primitive::Gather{places, out});
  return out;
}

template <class FindPlaces>
Tensor write(Tensor x, const Tensor& updates, std::optional<Op> combine, const FindPlaces& find) {
  const DType dtype = x.dtype();
  require(updates.dtype() == dtype, "updates {} do not have the type of {}", updates, x);
  const DType working = combine ? accumulator_type(dtype) : dtype;
  const Tensor result = writable(working == dtype ? std::move(x) : convert(x, working));
  const Places places = find(result);
  require(updates.shape() == places.table.shape(), "updates have shape {}, but the indices need {}",
          updates.shape(), places.table.shape());
  if (updates.size() > 0) launch(primitive::Scatter{places, convert(updates, working), combine});
  return convert(result, dtype);
}

}  // namespace

Tensor gather(const Tensor& x, const Tensor& indices, std::int64_t axis) {
  const int a = x.resolve(axis);
  if (indices.rank() == 0 && indices.is_on_host()) return x.at(a, to_int(indices));
  return read(slices(x, a, 1, as_indices(indices), 0, 0));
}

Tensor gather_columns(const Tensor& matrix, const Tensor& indices) {
  if (!is_packed(matrix)) return gather(matrix.move_axis(0, 1), indices, 0);
  Tensor out = allocate(matrix.dtype(), indices.shape() + Dims{matrix.shape(0)});
  launch_into(out, primitive::GatherColumns{matrix, contiguous(as_indices(indices)), out});
  return out;
}

Tensor gather_elements(const Tensor& x, const Tensor& indices, std::int64_t axis) {
  return read(element_places(x, indices, axis));
}

Tensor gather_nd(const Tensor& x, const Tensor& indices, std::int64_t batch_axes) {
  return read(nd_places(x, indices, batch_axes));
}

Tensor scatter_elements(Tensor x, const Tensor& indices, const Tensor& updates, std::int64_t axis,
                        std::optional<Op> combine) {
  return write(std::move(x), updates, combine,
               [&](const Tensor& table) { return element_places(table, indices, axis); });
}

Tensor scatter_nd(Tensor x, const Tensor& indices, const Tensor& updates,
                  std::optional<Op> combine) {
  return write(std::move(x), updates, combine,
               [&](const Tensor& table) { return nd_places(table, indices, 0); });
}

Tensor scatter_ranges(Tensor x, const Tensor& starts, const Tensor& updates, std::int64_t axis) {
  const int a = x.resolve(axis);
  require(updates.rank() == x.rank() && updates.shape(a) <= x.shape(a), "updates {} do not fit {}",
          updates, x);
  const Tensor indices =
      reshape(as_indices(starts), Dims{starts.size()} + Dims::filled(x.rank() - 1, 1));
  return write(std::move(x), updates, {}, [&](const Tensor& table) {
    const Tensor first = table.slice(a, 0, updates.shape(a));
    return Places{first,
                  indices.broadcast_to(first.shape()),
                  0,
                  {table.shape(a) - updates.shape(a) + 1},
                  {table.stride(a)}};
  });
}

}  // namespace anybf16::ops
