#include "graph/nodes/experts.hpp"

#include <map>
#include <vector>

#include "graph/executor.hpp"
#include "ops/devices.hpp"
#include "ops/host.hpp"
#include "ops/indexing.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"
#include "ops/reduce.hpp"

namespace anybf16::graph {

Tensor ChooseExperts::run(const Call& in) const {
  const Tensor choices = ops::top_k(in[0], -1, count, true);
  in.set_output(1, choices);
  return ops::gather_elements(in[0], choices, -1);
}

void ChooseExperts::infer(Inference& in) const {
  const Dims* scores = in.shape(0);
  if (scores == nullptr || scores->empty()) return;
  for (const std::size_t output : {0, 1})
    in.set_shape(scores->first(scores->size() - 1) + Dims{count}, output);
}

Tensor Experts::run(const Call& in) const {
  const Tensor rows = ops::flatten(in[0], in[0].rank() - 1);
  const std::int64_t per_row = in[2].shape(-1);
  const std::vector<std::int64_t> choices = ops::to_ints(in[2]);
  std::map<std::int64_t, std::vector<std::int64_t>> rows_of_expert;
  std::vector<std::int64_t> places(choices.size());  // Of each choice, in `results`.
  for (std::int64_t i = 0; i < std::ssize(choices); ++i) {
    std::vector<std::int64_t>& own = rows_of_expert[choices[i]];
    places[i] = std::ssize(own);
    own.push_back(i / per_row);
  }

  const Tensor results = ops::allocate(rows.dtype(), {std::ssize(choices), rows.shape(1)});
  std::vector<std::int64_t> starts(in.subgraphs().size());
  std::int64_t done = 0;
  for (const auto& [expert, own] : rows_of_expert) {
    const std::int64_t count = std::ssize(own);
    const Tensor input = count == rows.shape(0) ? rows : ops::gather(rows, ops::from_ints(own), 0);
    ops::copy_into(run_subgraph(*in.subgraphs()[expert].graph, {input}, {})[0],
                   results.slice(0, done, count));
    starts[expert] = done;
    done += count;
  }
  for (std::size_t i = 0; i < choices.size(); ++i) places[i] += starts[choices[i]];
  const Tensor by_row =
      ops::gather(results, ops::reshape(ops::from_ints(places), in[2].shape()), 0);
  return ops::matmul(in[1].unsqueeze(-2), by_row, rows.dtype()).at(-2, 0);
}

void Experts::infer(Inference& in) const {
  if (const Dims* x = in.shape(0)) in.set_shape(*x);
}

}  // namespace anybf16::graph
