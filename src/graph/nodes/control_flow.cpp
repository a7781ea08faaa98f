#include "graph/nodes/control_flow.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/containers.hpp"
#include "core/host_memory.hpp"
#include "graph/executor.hpp"
#include "ops/devices.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::graph {
namespace {

using Tensors = std::vector<Tensor>;

/// `count` of the call's inputs, from `first` on.
Tensors some_inputs(const Call& in, std::size_t first, std::size_t count) {
  Tensors tensors;
  for (std::size_t i = first; i < first + count; ++i) tensors.push_back(in.take(i));
  return tensors;
}

Tensors joined(Tensors a, const Tensors& b) {
  a.append_range(b);
  return a;
}

Tensor deliver(const Call& in, Tensors results) {
  for (std::size_t i = 1; i < results.size(); ++i) in.set_output(i, std::move(results[i]));
  return results[0];
}

Tensors items_at(Tensors tensors, std::int64_t index) {
  for (Tensor& tensor : tensors) tensor = tensor.at(0, index);
  return tensors;
}

/// Zeros in the shape of each tensor's items along axis 0.
Tensors zero_items(Tensors tensors) {
  for (Tensor& tensor : tensors) tensor = ops::full(tensor.shape().from(1), 0, tensor.dtype());
  return tensors;
}

/// One of a call's subgraphs, with the tensors that it captures.
class Body {
 public:
  Body(const Call& in, std::size_t index)
      : graph_(*in.subgraphs()[index].graph), options_{.caches = in.caches()} {
    std::size_t first = in.inputs().size();
    for (const Subgraph& later : in.subgraphs().subspan(index)) first -= later.captured;
    captured_ = some_inputs(in, first, in.subgraphs()[index].captured);
  }

  const Graph& graph() const { return graph_; }
  DType output_type(std::size_t i) const { return graph_.values[graph_.outputs[i]].dtype; }

  Tensors run(Tensors inputs) const {
    return run_subgraph(graph_, joined(std::move(inputs), captured_), options_);
  }

  /// For a body with no inputs of its own, which may then update what it captures in place.
  Tensors run_once() && { return run_subgraph(graph_, std::move(captured_), options_); }

 private:
  const Graph& graph_;
  RunOptions options_;
  Tensors captured_;
};

/// What Loop and Scan share: state that each step replaces, and outputs that each step adds to.
class Iteration {
 public:
  /// The body's outputs are the new state, and then the ones to collect.
  Iteration(const Body& body, const EmptyOutputs& if_empty, Tensors state)
      : body_(body),
        if_empty_(if_empty),
        state_(std::move(state)),
        collected_(body.graph().outputs.size() - state_.size()) {}

  const Tensors& state() const { return state_; }

  /// The body's inputs are `before`, the state, and `after`.
  void step(const Tensors& before, const Tensors& after) {
    const std::size_t count = state_.size();
    Tensors inputs = joined(joined(before, state_), after);
    state_.clear();
    state_ = body_.run(std::move(inputs));
    for (std::size_t i = 0; i < collected_.size(); ++i) {
      require(!is_container(state_[count + i]), "cannot collect {}", state_[count + i]);
      collected_[i].push_back(state_[count + i]);
      // Each step's tensor is kept with its buffer, and then copied into the result.
      require_memory(collected_bytes_ +=
                     4 * std::int64_t{sizeof(Tensor)} + state_[count + i].bytes());
    }
    state_.resize(count);
  }

  /// The last state, and then each collected output with the steps along its axis 0. `before` and
  /// `after` are like the inputs of a first step, and show the shapes if no step has run.
  Tensors finish(const Tensors& before, const Tensors& after) {
    Tensors results = state_;
    if (collected_.empty()) return results;
    if (collected_[0].empty()) return joined(results, empty_outputs(before, after));
    for (const Tensors& steps : collected_) results.push_back(ops::stack(steps, 0));
    return results;
  }

 private:
  /// A trial step finds the extents that the body does not declare. It is not part of the model's
  /// work, so it may fail.
  Tensors empty_outputs(const Tensors& before, const Tensors& after) {
    const std::size_t count = state_.size();
    std::vector<Dims> shapes;
    bool all_declared = true;
    for (const auto& declared : if_empty_.declared) {
      Dims& shape = shapes.emplace_back();
      all_declared &= declared.has_value();
      for (const std::int64_t extent : declared.value_or(Dims{})) {
        shape.push_back(std::max<std::int64_t>(extent, 0));
        all_declared &= extent >= 0;
      }
    }
    if (!all_declared && if_empty_.may_try_a_step && try_step(before, after)) {
      for (std::size_t i = 0; i < shapes.size(); ++i) shapes[i] = collected_[i][0].shape();
    }
    Tensors outputs;
    for (const Dims& shape : shapes)
      outputs.push_back(Tensor::empty(body_.output_type(count + outputs.size()), Dims{0} + shape));
    return outputs;
  }

  bool try_step(const Tensors& before, const Tensors& after) {
    ops::finish();  // An earlier fault on the device is the model's own.
    try {
      run_and_finish([&] { step(before, after); });
      return true;
    } catch (const Interrupted&) {
      throw;
    } catch (const Error&) {
      return false;
    }
  }

  const Body& body_;
  const EmptyOutputs& if_empty_;
  Tensors state_;
  std::vector<Tensors> collected_;
  std::int64_t collected_bytes_ = 0;
};

Tensor oriented(const Tensor& x, const ScanAxis& how) { return how.reversed ? x.flip(0) : x; }

/// `inputs` are the first state and then the sequences.
Tensors scan_one(const Scan& scan, const Body& body, Tensors inputs) {
  Tensors sequences;
  for (const ScanAxis& how : scan.input_axes) {
    const Tensor& given = inputs[scan.carried + sequences.size()];
    sequences.push_back(oriented(given.move_axis(how.axis, 0), how));
    require(sequences.back().shape(0) == sequences[0].shape(0),
            "the scanned inputs differ in length");
  }
  inputs.resize(scan.carried);
  Iteration iteration(body, scan.if_empty, std::move(inputs));
  for (std::int64_t step = 0; step < sequences[0].shape(0); ++step)
    iteration.step({}, items_at(sequences, step));

  Tensors results = iteration.finish({}, zero_items(sequences));
  for (std::size_t i = scan.carried; const ScanAxis& how : scan.output_axes) {
    Tensor& result = results[i++];
    result = oriented(result, how).move_axis(0, how.axis);
  }
  return results;
}

Tensors scan_batch(const Scan& scan, const Body& body, const Tensors& inputs) {
  if (inputs[0].shape(0) == 0) {
    Tensors results = scan_one(scan, body, zero_items(inputs));
    for (Tensor& result : results) result = result.unsqueeze(0).slice(0, 0, 0);
    return results;
  }
  std::vector<Tensors> items(body.graph().outputs.size());
  for (std::int64_t item = 0; item < inputs[0].shape(0); ++item) {
    const Tensors results = scan_one(scan, body, items_at(inputs, item));
    for (std::size_t i = 0; i < results.size(); ++i) items[i].push_back(results[i]);
  }
  Tensors results;
  for (const Tensors& parts : items) results.push_back(ops::stack(parts, 0));
  return results;
}

}  // namespace

Tensor If::run(const Call& in) const {
  return deliver(in, Body(in, ops::to_double(in[0]) != 0 ? 0 : 1).run_once());
}

Tensor Loop::run(const Call& in) const {
  const std::int64_t limit = in[0] ? ops::to_int(in[0]) : std::numeric_limits<std::int64_t>::max();
  const Body body(in, 0);
  // The condition is the first part of the state.
  Iteration iteration(
      body, if_empty,
      joined({in[1] ? in[1] : ops::scalar(1, DType::boolean)}, some_inputs(in, 2, carried)));
  // Without a first condition the body's is ignored, unless nothing else would end the loop.
  const bool heeds_condition = in[1] || !in[0];
  for (std::int64_t i = 0;
       i < limit && (!heeds_condition || ops::to_double(iteration.state()[0]) != 0); ++i) {
    iteration.step({ops::from_ints(Dims{i}).at(0, 0)}, {});
  }
  const Tensors results = iteration.finish({ops::scalar(0, DType::i64)}, {});
  return deliver(in, {results.begin() + 1, results.end()});
}

Tensor Scan::run(const Call& in) const {
  Tensors inputs = some_inputs(in, 0, carried + input_axes.size());
  for (const Tensor& x : inputs) require(!is_container(x), "expected a tensor, got {}", x);
  const Body body(in, 0);
  return deliver(
      in, batched ? scan_batch(*this, body, inputs) : scan_one(*this, body, std::move(inputs)));
}

Tensor SequenceMap::run(const Call& in) const {
  const Tensors given = some_inputs(in, 0, operands);
  const Body body(in, 0);
  const std::size_t length = items_of(given[0]).size();
  std::vector<Tensors> items(body.graph().outputs.size());
  for (std::size_t step = 0; step < length; ++step) {
    Tensors inputs = given;
    for (Tensor& x : inputs) {
      if (!is_sequence(x)) continue;
      require(items_of(x).size() == length, "the sequences differ in length");
      x = Tensor(items_of(x)[step]);
    }
    for (std::size_t i = 0; Tensor& result : body.run(std::move(inputs)))
      items[i++].push_back(std::move(result));
  }
  Tensors results;
  for (Tensors& own : items)
    results.push_back(make_sequence(body.output_type(results.size()), std::move(own)));
  return deliver(in, std::move(results));
}

}  // namespace anybf16::graph
