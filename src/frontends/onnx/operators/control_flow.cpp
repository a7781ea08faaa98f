// Operators that run subgraphs.
#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>
#include <vector>

#include "core/host_memory.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/devices.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::onnx_import {
namespace {

using Tensors = std::vector<Tensor>;

/// `count` of the call's inputs, from `first` on.
Tensors some_inputs(const Call& in, std::size_t first, std::size_t count) {
  Tensors tensors;
  for (std::size_t i = first; i < first + count; ++i) tensors.push_back(in.take(i));
  return tensors;
}

template <class T>
std::vector<T> joined(std::vector<T> a, const std::vector<T>& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

std::vector<DType> input_types(const Builder& n, std::size_t first) {
  std::vector<DType> types;
  for (std::size_t i = first; i < n.inputs().size(); ++i) types.push_back(n.dtype(i));
  return types;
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

/// Along a new axis 0.
Tensor stack(Tensors tensors) {
  std::vector<const Tensor*> parts;
  for (Tensor& tensor : tensors) parts.push_back(&(tensor = tensor.unsqueeze(0)));
  return ops::concat(parts, 0);
}

void if_then_else(Builder& n) {
  const Subgraph yes = n.subgraph("then_branch", {});
  const Subgraph no = n.subgraph("else_branch", {});
  require(yes.output_types == no.output_types && !yes.output_types.empty(),
          "the branches differ in the number or the types of their outputs");
  const auto function = [yes, no](const Call& in) {
    const bool condition = ops::to_double(in[0]) != 0;
    const Subgraph& branch = condition ? yes : no;
    const std::size_t first = condition ? 1 : 1 + yes.captured.size();
    return deliver(in, branch.executor->run(some_inputs(in, first, branch.captured.size())));
  };
  n.set_outputs(
      n.call(joined(joined(n.inputs(), yes.captured), no.captured), yes.output_types, function));
}

/// What Loop and Scan share: state that each step replaces, and outputs that each step adds to.
class Iteration {
 public:
  /// The body's outputs are the new state, and then the ones to collect.
  Iteration(const Subgraph& body, Tensors state, Tensors captured)
      : body_(body),
        state_(std::move(state)),
        captured_(std::move(captured)),
        collected_(body.output_types.size() - state_.size()) {}

  const Tensors& state() const { return state_; }

  /// The body's inputs are `before`, the state, and `after`.
  void step(const Tensors& before, const Tensors& after) {
    const std::size_t count = state_.size();
    Tensors inputs = joined(joined(joined(before, state_), after), captured_);
    state_.clear();
    state_ = body_.executor->run(std::move(inputs));
    for (std::size_t i = 0; i < collected_.size(); ++i) {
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
    for (const Tensors& steps : collected_) results.push_back(stack(steps));
    return results;
  }

 private:
  /// A trial step finds the extents that the body does not declare. It is not part of the model's
  /// work, so it may fail, and is not tried if the body may hold a loop without end.
  Tensors empty_outputs(const Tensors& before, const Tensors& after) {
    const std::size_t count = state_.size();
    std::vector<Dims> shapes;
    bool all_declared = true;
    for (const auto& declared : body_.output_shapes | std::views::drop(count)) {
      Dims& shape = shapes.emplace_back();
      all_declared &= declared.has_value();
      for (const Extent& extent : declared.value_or(std::vector<Extent>())) {
        const auto* fixed = std::get_if<std::int64_t>(&extent);
        shape.push_back(fixed != nullptr ? *fixed : 0);
        all_declared &= fixed != nullptr;
      }
    }
    if (!all_declared && !body_.may_not_end && try_step(before, after)) {
      for (std::size_t i = 0; i < shapes.size(); ++i) shapes[i] = collected_[i][0].shape();
    }
    Tensors outputs;
    for (const Dims& shape : shapes)
      outputs.push_back(Tensor::empty(body_.output_types[count + outputs.size()], Dims{0} + shape));
    return outputs;
  }

  bool try_step(const Tensors& before, const Tensors& after) {
    ops::finish();  // An earlier fault on the device is the model's own.
    try {
      graph::run_and_finish([&] { step(before, after); });
      return true;
    } catch (const Interrupted&) {
      throw;
    } catch (const Error&) {
      return false;
    }
  }

  const Subgraph& body_;
  Tensors state_;
  Tensors captured_;
  std::vector<Tensors> collected_;
  std::int64_t collected_bytes_ = 0;
};

void require_state(const Subgraph& body, std::span<const DType> state) {
  require(body.output_types.size() >= state.size() &&
              std::ranges::equal(state, body.output_types | std::views::take(state.size())),
          "the body's first outputs must have the types of the state that it takes");
}

void loop(Builder& n) {
  // The condition is the first part of the state.
  const std::vector<DType> state_types = joined({DType::boolean}, input_types(n, 2));
  const Subgraph body = n.subgraph("body", joined({DType::i64}, state_types));
  require_state(body, state_types);
  require(body.output_types.size() > 1, "the body has no output but its condition");
  const auto function = [body, carried = state_types.size() - 1](const Call& in) {
    const std::int64_t limit =
        in[0] ? ops::to_int(in[0]) : std::numeric_limits<std::int64_t>::max();
    Iteration iteration(
        body, joined({in[1] ? in[1] : ops::scalar(1, DType::boolean)}, some_inputs(in, 2, carried)),
        some_inputs(in, 2 + carried, body.captured.size()));
    // Without a first condition the body's is ignored, unless nothing else would end the loop.
    const bool heeds_condition = in[1] || !in[0];
    for (std::int64_t i = 0;
         i < limit && (!heeds_condition || ops::to_double(iteration.state()[0]) != 0); ++i) {
      iteration.step({ops::from_ints(Dims{i}).at(0, 0)}, {});
    }
    const Tensors results = iteration.finish({ops::scalar(0, DType::i64)}, {});
    return deliver(in, {results.begin() + 1, results.end()});
  };
  Values inputs = n.inputs();
  inputs.resize(std::max<std::size_t>(inputs.size(), 2), no_value);
  n.set_outputs(n.call(joined(inputs, body.captured),
                       std::vector(body.output_types.begin() + 1, body.output_types.end()),
                       function));
}

/// The axis and the direction of each scanned input or output.
class ScanAxes {
 public:
  ScanAxes(const Builder& n, const std::string& axes, const std::string& directions,
           std::size_t count)
      : axes_(list(n, axes, count)), reversed_(list(n, directions, count)) {}

  Tensor to_front(const Tensor& x, std::size_t i) const {
    return oriented(x.move_axis(axes_[i], 0), i);
  }
  Tensor from_front(const Tensor& x, std::size_t i) const {
    return oriented(x, i).move_axis(0, axes_[i]);
  }

 private:
  static std::vector<std::int64_t> list(const Builder& n, const std::string& name,
                                        std::size_t count) {
    const auto given = n.find<Tensor>(name);
    require(!given || std::cmp_equal(given->size(), count), "attribute {} must have {} entries",
            quote(name), count);
    return given ? ops::to_ints(*given) : std::vector<std::int64_t>(count);
  }

  Tensor oriented(const Tensor& x, std::size_t i) const {
    return reversed_[i] != 0 ? x.flip(0) : x;
  }

  std::vector<std::int64_t> axes_;
  std::vector<std::int64_t> reversed_;
};

struct Scanner {
  Subgraph body;
  std::size_t carried;
  ScanAxes input_axes;
  ScanAxes output_axes;

  /// `inputs` are the first state and then the sequences.
  Tensors run(Tensors inputs, const Tensors& captured) const {
    Tensors sequences;
    for (std::size_t i = 0; carried + i < inputs.size(); ++i) {
      sequences.push_back(input_axes.to_front(inputs[carried + i], i));
      require(sequences[i].shape(0) == sequences[0].shape(0),
              "the scanned inputs differ in length");
    }
    inputs.resize(carried);
    Iteration iteration(body, std::move(inputs), captured);
    for (std::int64_t step = 0; step < sequences[0].shape(0); ++step)
      iteration.step({}, items_at(sequences, step));
    Tensors results = iteration.finish({}, zero_items(sequences));
    for (std::size_t i = carried; i < results.size(); ++i)
      results[i] = output_axes.from_front(results[i], i - carried);
    return results;
  }

  /// In opset 8, every input and output has a batch axis in front.
  Tensors run_batch(const Tensors& inputs, const Tensors& captured) const {
    if (inputs[0].shape(0) == 0) {
      Tensors results = run(zero_items(inputs), captured);
      for (Tensor& result : results) result = result.unsqueeze(0).slice(0, 0, 0);
      return results;
    }
    std::vector<Tensors> items(body.output_types.size());
    for (std::int64_t item = 0; item < inputs[0].shape(0); ++item) {
      const Tensors results = run(items_at(inputs, item), captured);
      for (std::size_t i = 0; i < results.size(); ++i) items[i].push_back(results[i]);
    }
    Tensors results;
    for (const Tensors& parts : items) results.push_back(stack(parts));
    return results;
  }
};

void scan(Builder& n) {
  const bool batched = n.version() == 8;
  require(!batched || !n.has_input(0), "sequence_lens is not supported");
  const std::size_t first = batched ? 1 : 0;
  const std::vector<DType> types = input_types(n, first);
  const auto scanned = static_cast<std::size_t>(n.integer("num_scan_inputs"));
  require(scanned >= 1 && scanned <= types.size(), "num_scan_inputs does not suit the inputs");
  const std::size_t carried = types.size() - scanned;
  const Subgraph body = n.subgraph("body", types);
  require_state(body, std::span(types).first(carried));
  require(!body.output_types.empty(), "the body has no output");

  const Scanner scanner{
      body, carried,
      ScanAxes(n, "scan_input_axes", batched ? "directions" : "scan_input_directions", scanned),
      ScanAxes(n, "scan_output_axes", "scan_output_directions",
               body.output_types.size() - carried)};
  const auto function = [scanner, batched, first, count = types.size()](const Call& in) {
    Tensors inputs = some_inputs(in, first, count);
    const Tensors captured = some_inputs(in, first + count, scanner.body.captured.size());
    return deliver(in, batched ? scanner.run_batch(inputs, captured)
                               : scanner.run(std::move(inputs), captured));
  };
  n.set_outputs(n.call(joined(n.inputs(), body.captured), body.output_types, function));
}

}  // namespace

Operators control_flow_operators() {
  static constexpr Operator rows[] = {
      {"If", 1, if_then_else}, {"Loop", 1, loop}, {"Scan", 8, scan}};
  return rows;
}

}  // namespace anybf16::onnx_import
