// Gather and scatter.
#include <array>
#include <cstdint>
#include <cstring>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/movement/copy.hpp"
#include "backends/cpu/product/packed_weights.hpp"
#include "backends/cpu/runtime/loop.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/element.hpp"

namespace anybf16::cpu {
namespace {

using primitive::Places;

std::int64_t checked_index(std::int64_t i, std::int64_t extent) {
  if (static_cast<std::uint64_t>(i) < static_cast<std::uint64_t>(extent)) [[likely]]
    return i;
  if (i < -extent || i >= extent) throw_bad_index(i, extent);
  return i + extent;
}

/// How many elements the indices at `index` move a place by.
std::int64_t displacement(const Places& places, const std::byte* index) {
  std::int64_t offset = 0;
  for (int j = 0; j < places.extents.size(); ++j) {
    const std::int64_t i = reinterpret_cast<const std::int64_t*>(index)[j * places.index_stride];
    offset += checked_index(i, places.extents[j]) * places.steps[j];
  }
  return offset;
}

/// The operands are the values, the table and the indices.
Loop loop_over(const Tensor& values, const Places& places, Loop::Order order) {
  return {std::array{&values, &places.table, &places.indices}, order, 4096};
}

/// Calls `element(value, place)` for each position of a tile, or `row(values, places, count)` for
/// a whole row whose positions share their indices.
template <class T, class Element, class Row>
void walk(const Places& places, const Loop::Tile& tile, const Element& element, const Row& row) {
  Plane values = tile.planes[0];
  Plane table = tile.planes[1];
  Plane indices = tile.planes[2];
  const auto each_element = [&element, columns = tile.columns](Plane values, Plane table,
                                                               Plane indices, const auto& find) {
    for (std::int64_t c = 0; c < columns; ++c) {
      T* place = reinterpret_cast<T*>(table.data + c * table.column_stride);
      element(*reinterpret_cast<T*>(values.data + c * values.column_stride),
              place[find(indices.data + c * indices.column_stride)]);
    }
  };
  for (std::int64_t r = 0; r < tile.rows; ++r) {
    if (indices.column_stride == 0) {
      Plane moved = table;
      moved.data += displacement(places, indices.data) * std::int64_t{sizeof(T)};
      row(values, moved, tile.columns);
    } else if (places.extents.size() == 1) {
      each_element(values, table, indices,
                   [extent = places.extents[0], step = places.steps[0]](const std::byte* index) {
                     return checked_index(*reinterpret_cast<const std::int64_t*>(index), extent) *
                            step;
                   });
    } else {
      each_element(values, table, indices,
                   [&](const std::byte* index) { return displacement(places, index); });
    }
    for (Plane* plane : {&values, &table, &indices}) plane->data += plane->row_stride;
  }
}

template <class T>
void copy_row(const Plane& from, const Plane& to, std::int64_t count) {
  if (from.column_stride != sizeof(T) || to.column_stride != sizeof(T))
    return copy_plane(sizeof(T), from, to, 1, count);
  std::memcpy(to.data, from.data, count * sizeof(T));
}

template <class T>
void gather_tile(const Places& places, const Loop::Tile& tile) {
  walk<T>(
      places, tile, [](T& value, T place) { value = place; },
      [](const Plane& values, const Plane& table, std::int64_t count) {
        copy_row<T>(table, values, count);
      });
}

template <class T>
void scatter_tile(const Places& places, const Loop::Tile& tile, ElementKernel combine) {
  if (combine == nullptr) {
    return walk<T>(
        places, tile, [](T value, T& place) { place = value; },
        [](const Plane& values, const Plane& table, std::int64_t count) {
          copy_row<T>(values, table, count);
        });
  }
  const auto element = [&](T& value, T& place) {
    combine({.in = {&place, &value}, .out = &place, .count = 1});
  };
  walk<T>(places, tile, element, [&](Plane values, Plane table, std::int64_t count) {
    const bool dense = values.column_stride == sizeof(T) && table.column_stride == sizeof(T);
    if (dense) return combine({.in = {table.data, values.data}, .out = table.data, .count = count});
    for (std::int64_t c = 0; c < count; ++c) {
      element(*reinterpret_cast<T*>(values.data + c * values.column_stride),
              *reinterpret_cast<T*>(table.data + c * table.column_stride));
    }
  });
}

void gather(const primitive::Gather& work) {
  const Loop loop = loop_over(work.out, work.places, Loop::Order::memory);
  const auto kernel =
      visit_width(size_of(work.out.dtype()), []<class T>(T) { return gather_tile<T>; });
  parallel_for(loop.tile_count(), work.out.size() / 2.0, [&](std::int64_t i, std::int64_t end) {
    for (; i < end; ++i) kernel(work.places, loop.tile(i));
  });
}

void gather_columns(const primitive::GatherColumns& work) {
  const PackedWeights& weights = *PackedWeights::of(work.matrix);
  const std::int64_t k = work.matrix.shape(0);
  const auto body = [&](std::int64_t i, std::int64_t end) {
    for (; i < end; ++i) {
      const std::int64_t index = work.indices.data<std::int64_t>()[i];
      weights.unpack_column(checked_index(index, work.matrix.shape(1)), k,
                            work.out.data<std::uint16_t>() + i * k);
    }
  };
  parallel_for(work.indices.size(), static_cast<double>(work.out.size()), body);
}

void scatter(const primitive::Scatter& work) {
  const DType dtype = work.updates.dtype();
  const ElementKernel combine =
      work.combine ? find_element_kernel({*work.combine, dtype, dtype}) : nullptr;
  const auto kernel = visit_width(size_of(dtype), []<class T>(T) { return scatter_tile<T>; });
  // Positions along an axis that moves through the table never share a place.
  const Places& all = work.places;
  const bool apart = work.updates.rank() > 1 && all.table.stride(0) != 0;
  parallel_for(apart ? work.updates.shape(0) : 1, work.updates.size() / 2.0,
               [&](std::int64_t first, std::int64_t end) {
                 const auto part = [&](const Tensor& x) {
                   return apart ? x.slice(0, first, end - first) : x;
                 };
                 const Places places{part(all.table), part(all.indices), all.index_stride,
                                     all.extents, all.steps};
                 const Loop loop = loop_over(part(work.updates), places, Loop::Order::row_major);
                 for (std::int64_t i = 0; i < loop.tile_count(); ++i)
                   kernel(places, loop.tile(i), combine);
               });
}

}  // namespace

void add_indexing_kernels(Backend& backend) {
  backend.add<primitive::Gather>({"gather.rows", "copies whole rows where it can", gather});
  backend.add<primitive::GatherColumns>(
      {"gather.packed", "the table is also a product's weights", gather_columns});
  backend.add<primitive::Scatter>(
      {"scatter.ordered", "updates that may share a place stay on one thread", scatter});
}

}  // namespace anybf16::cpu
