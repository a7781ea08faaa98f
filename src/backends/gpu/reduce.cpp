// The primitives that work along rows: reduce, scan, top-k, softmax and the norms.
#include <algorithm>
#include <array>

#include "backends/gpu/elementwise.hpp"
#include "backends/gpu/launch.hpp"
#include "backends/gpu/layout.hpp"
#include "core/element.hpp"
#include "core/shapes.hpp"

namespace anybf16::gpu {
namespace {

/// The items that share a row.
std::int64_t team_size() { return Gpu::current().is_cpu() ? 1 : reduction_partials; }

/// That of one item, for one pass of its team over `length` elements.
std::int64_t team_cost(std::int64_t length) { return ceil_div(length, team_size()); }

/// A CPU shares groups among its threads, so there they are small.
Launch start(std::string_view file, const std::string& name, const Tensor& in, const Tensor& out,
             int cpu_group_size = 8) {
  Launch launch(file, name, Gpu::current().is_cpu() ? cpu_group_size : 128);
  launch.define("IN", in.dtype()).define("OUT", out.dtype()).define("TEAM", team_size());
  return launch.accumulate(in.dtype());
}

Launch start_combining(const std::string& name, Op op, const Tensor& in, const Tensor& out) {
  return start("reduce", name, in, out).combine_by(op).define("OPERANDS", 2);
}

void scan(const primitive::Scan& work) {
  const Tensor& values = work.values;
  const std::int64_t count = values.shape(0) * values.shape(2);
  start_combining("scan", work.op, values, values)
      .tensor(values)
      .numbers({count, values.shape(1), values.shape(2)})
      .run_turns(count, values.shape(1), 2);
}

void reduce(const primitive::Reduce& work) {
  const Tensor& out = work.out;
  const std::int64_t length = work.in.shape(-1);
  const std::int64_t runs = ceil_div(length, reduction_block);
  const Tensor results =
      runs == 1 ? out : Gpu::current().buffers().empty(out.dtype(), {1, runs, out.size()});
  const Tensor first_terms = work.in.at(-1, 0);
  const Layout layout(std::array{&out, &first_terms}, MergedAxes::Order::memory);
  const auto identity = static_cast<std::int64_t>(encode(identity_of(work.op), out.dtype()));
  start_combining("reduce_runs", work.op, work.in, out)
      .define("CONTIGUOUS", int{work.in.stride(-1) == 1})
      .tensor(results)
      .tensor(work.in)
      .words(layout.words)
      .numbers({layout.rank(), out.size(), length, work.in.stride(-1), identity})
      .run_items(runs * out.size() * team_size(), team_cost(std::min(length, reduction_block)));
  if (runs == 1) return;
  // The runs combine in order, which is the end of a scan. `out` has no gaps.
  scan({work.op, results});
  copy(results.at(0, 0).at(0, -1), out.as_strided({out.size()}, {1}));
}

void top_k(const primitive::TopK& work) {
  const std::int64_t length = work.in.shape(-1);
  const std::int64_t k = work.positions.shape(-1);
  Launch launch = start("top_k", "top_k", work.in, work.positions, 1);
  launch.tensor(work.positions).tensor(work.in).numbers({length, k, work.largest, work.nan_first});
  // A launch finds several places, or searches a piece of a long row for one.
  const int items = launch.group_size();
  const std::int64_t piece = std::min(length, launch.max_turns(1) * items);
  const std::int64_t cost = ceil_div(piece, items) + items;
  const std::int64_t step = piece < length ? 1 : launch.max_turns(cost);
  for (std::int64_t place = 0; place < k; place += step) {
    const std::int64_t places = std::min(step, k - place);
    for (std::int64_t begin = 0; begin < length; begin += piece) {
      Launch(launch)
          .numbers({place, place + places, begin, std::min(length, begin + piece)})
          .run_groups(work.in.size() / length, places * cost);
    }
  }
}

Launch start_rows(const std::string& name, const Tensor& in, const Tensor& out) {
  return start("normalize", name, in, out)
      .tensor(out)
      .tensor(in)
      .numbers({in.size() / in.shape(-1), in.shape(-1)});
}

void run_rows(Launch& launch, const Tensor& in) {
  constexpr int passes = 4;
  launch.run_items(in.size() / in.shape(-1) * team_size(), passes * team_cost(in.shape(-1)));
}

void softmax(const primitive::Softmax& work) {
  using Form = primitive::Softmax::Form;
  Launch launch = start_rows("softmax", work.in, work.out);
  run_rows(launch.numbers({work.form == Form::log, work.form == Form::zero_if_all_masked}),
           work.in);
}

void norm(const primitive::Norm& work) {
  const auto epsilon =
      static_cast<std::int64_t>(encode(work.epsilon, accumulator_type(work.in.dtype())));
  Launch launch = start_rows("norm_rows", work.in, work.out).numbers({work.centre, epsilon});
  for (const Tensor* x : {&work.scale, &work.bias, &work.mean, &work.inverse_deviation})
    launch.tensor(*x);
  run_rows(launch, work.in);
}

}  // namespace

void add_reduce_kernels(Backend& backend) {
  constexpr std::string_view teams = "each row has a team of items, which on a CPU is one";
  backend.add<primitive::Reduce>({"reduce.teams", teams, reduce});
  backend.add<primitive::Softmax>({"softmax.teams", teams, softmax});
  backend.add<primitive::Norm>({"norm.teams", teams, norm});
  backend.add<primitive::Scan>(
      {"scan.items", "an item for each line, since its order is fixed", scan});
  backend.add<primitive::TopK>({"top_k.rounds", "a group searches each row k times", top_k});
}

}  // namespace anybf16::gpu
