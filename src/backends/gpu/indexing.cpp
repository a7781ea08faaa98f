// Gather and scatter.
#include <array>

#include "backends/gpu/elementwise.hpp"
#include "backends/gpu/launch.hpp"
#include "backends/gpu/layout.hpp"
#include "core/shapes.hpp"

namespace anybf16::gpu {
namespace {

using primitive::Places;

/// `x` on the device, with the elements that these further axes reach from it.
Tensor resident_with(const Tensor& x, const Dims& extents, const Dims& steps) {
  if (!x.is_on_host()) return x;
  const Tensor whole = x.as_strided(x.shape() + extents, x.strides() + steps);
  return Gpu::current().buffers().resident(whole).as_strided(x.shape(), x.strides());
}

/// Adds the positions along the axes for which `keep(the table's stride)` holds.
template <class Keep>
Layout add_positions(Launch& launch, const Tensor& values, const Places& places, const Keep& keep) {
  Dims shape = values.shape();
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!keep(places.table.strides()[axis])) shape[axis] = 1;
  }
  const Tensor kept = values.as_strided(shape, values.strides());
  Layout layout(std::array{&kept, &places.table, &places.indices}, MergedAxes::Order::row_major);
  launch.words(layout.words).numbers({layout.rank()});
  return layout;
}

/// That of moving one element: each index has an extent and a step.
std::int64_t place_cost(const Places& places) { return 2 + 3 * places.extents.size(); }

int run_length() { return Gpu::current().is_cpu() ? 2048 : 4; }

Launch start(const std::string& name, const Tensor& values, const Places& places, DType dtype) {
  std::vector<std::int64_t> steps;
  for (int j = 0; j < places.extents.size(); ++j)
    steps.insert(steps.end(), {places.extents[j], places.steps[j]});
  Launch launch("indexing", name, Gpu::current().is_cpu() ? 16 : 128);
  launch.define("T", dtype).define("OPERANDS", 3).define("RUN", run_length()).tensor(values);
  launch.tensor(resident_with(places.table, places.extents, places.steps));
  launch.tensor(resident_with(places.indices, {places.extents.size()}, {places.index_stride}));
  launch.numbers({places.index_stride}).words(steps).numbers({places.extents.size()}).fault(true);
  return launch;
}

void gather(const primitive::Gather& work) {
  Launch launch = start("gather", work.out, work.places, bits_type(work.out.dtype()));
  const Layout layout =
      add_positions(launch, work.out, work.places, [](std::int64_t) { return true; });
  const std::int64_t width = ceil_div(layout.extent(0), run_length());
  launch.numbers({layout.size(), width})
      .run_items(layout.size() / layout.extent(0) * width, run_length() * place_cost(work.places));
}

void scatter(const primitive::Scatter& work) {
  const DType dtype = work.updates.dtype();
  Launch launch =
      start("scatter", work.updates, work.places, work.combine ? dtype : bits_type(dtype));
  if (work.combine) launch.accumulate(dtype).combine_by(*work.combine);
  const std::int64_t count =
      add_positions(launch, work.updates, work.places, [](std::int64_t stride) {
        return stride != 0;
      }).size();
  const Layout turns = add_positions(launch.numbers({count}), work.updates, work.places,
                                     [](std::int64_t stride) { return stride == 0; });
  launch.run_turns(count, turns.size(), place_cost(work.places) + std::ssize(turns.words));
}

}  // namespace

void add_indexing_kernels(Backend& backend) {
  backend.add<primitive::Gather>({"gather.items", "an item for each run of elements", gather});
  backend.add<primitive::Scatter>(
      {"scatter.turns", "one item applies all the updates that may share a place", scatter});
}

}  // namespace anybf16::gpu
