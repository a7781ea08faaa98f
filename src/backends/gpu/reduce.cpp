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

/// That of one item, for one pass of its team over `length` elements.
std::int64_t team_cost(std::int64_t length) { return ceil_div(length, reduction_partials); }

Launch start(std::string_view file, const std::string& name, const Tensor& in, const Tensor& out,
             bool whole_groups = false) {
  Launch launch(file, name, whole_groups ? 256 : 128);
  launch.define("IN", in.dtype()).define("OUT", out.dtype());
  return launch.define("WHOLE_GROUPS", int{whole_groups}).accumulate(in.dtype());
}

Launch start_combining(const std::string& name, Op op, const Tensor& in, const Tensor& out,
                       bool whole_groups = false) {
  return start("reduce", name, in, out, whole_groups).combine_by(op).define("OPERANDS", 2);
}

void scan(const primitive::Scan& work) {
  constexpr std::int64_t long_line = 256;
  constexpr std::int64_t few_lines = 256;
  const Tensor& values = work.values;
  const std::int64_t count = values.shape(0) * values.shape(2);
  // With an item for each line, neighbouring items would read far apart, or there would be too few.
  const bool whole_groups =
      values.shape(1) >= long_line && (values.shape(2) == 1 || count <= few_lines);
  Launch launch = start_combining("scan", work.op, values, values, whole_groups);
  launch.tensor(values).numbers({count, values.shape(1), values.shape(2)});
  launch.run_turns(whole_groups ? count * launch.group_size() : count, values.shape(1),
                   whole_groups ? 1 : 2);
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
      .run_items(runs * out.size() * reduction_partials,
                 team_cost(std::min(length, reduction_block)));
  if (runs == 1) return;
  // The runs combine in order, which is the end of a scan. `out` has no gaps.
  scan({work.op, results});
  copy(results.at(0, 0).at(0, -1), out.as_strided({out.size()}, {1}));
}

void top_k(const primitive::TopK& work) {
  const std::int64_t length = work.in.shape(-1);
  const std::int64_t k = work.positions.shape(-1);
  Launch launch = start("top_k", "top_k", work.in, work.positions);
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

/// A long row gets a whole group, and so does any of so few that the device would be idle.
bool takes_whole_groups(const Tensor& in) {
  constexpr std::int64_t long_row = 2048;
  constexpr std::int64_t few_rows = 64;
  const std::int64_t length = in.shape(-1);
  return length >= long_row || (length >= 256 && in.size() / length <= few_rows);
}

Launch start_rows(std::string_view file, const std::string& name, const Tensor& in,
                  const Tensor& out) {
  return start(file, name, in, out, takes_whole_groups(in))
      .tensor(out)
      .tensor(in)
      .numbers({in.size() / in.shape(-1), in.shape(-1)});
}

void run_rows(Launch& launch, const Tensor& in) {
  constexpr int passes = 4;
  const std::int64_t team = takes_whole_groups(in) ? launch.group_size() : reduction_partials;
  launch.run_items(in.size() / in.shape(-1) * team, passes * ceil_div(in.shape(-1), team));
}

void softmax(const primitive::Softmax& work) {
  using Form = primitive::Softmax::Form;
  Launch launch = start_rows("softmax", "softmax", work.in, work.out);
  run_rows(launch.numbers({work.form == Form::log, work.form == Form::zero_if_all_masked}),
           work.in);
}

void norm(const primitive::Norm& work, const primitive::Epilogue* epilogue) {
  const auto epsilon =
      static_cast<std::int64_t>(encode(work.epsilon, accumulator_type(work.in.dtype())));
  Launch launch =
      start_rows("norm", "norm_rows", work.in, work.out).numbers({work.centre, epsilon});
  for (const Tensor* x : {&work.scale, &work.bias, &work.mean, &work.inverse_deviation})
    launch.tensor(*x);
  add_epilogue(launch, epilogue, work.out.dtype());
  run_rows(launch.define("RUN", 8).overlap(), work.in);
}

}  // namespace

void add_reduce_kernels(Backend& backend) {
  constexpr std::string_view teams = "each row has a team of items";
  using FusedNorm = primitive::Fused<primitive::Norm>;
  backend.add<primitive::Reduce>({"reduce.teams", teams, reduce});
  backend.add<primitive::Softmax>({"softmax.teams", teams, softmax});
  backend.add<primitive::Norm>(
      {"norm.teams", teams, [](const auto& work) { norm(work, nullptr); }});
  backend.add<FusedNorm>(
      {"norm.teams", teams, [](const auto& fused) { norm(fused.work, &fused.epilogue); }, 0,
       [](const auto& fused) {
         return fused.work.in.shape(-1) <= longest_team_row && can_run(fused.epilogue);
       }});
  backend.add<primitive::Scan>(
      {"scan.items", "one item adds each line, since its order is fixed", scan});
  backend.add<primitive::TopK>({"top_k.rounds", "a group searches each row k times", top_k});
}

}  // namespace anybf16::gpu
