// The recurrent networks. Each works in the accumulator type throughout, and rounds its outputs
// once.
#include <algorithm>
#include <optional>
#include <vector>

#include "core/element.hpp"
#include "frontends/onnx/operators.hpp"
#include "frontends/onnx/operators/activations.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"

namespace anybf16::onnx_import {
namespace {

/// The value of each is its number of gates.
enum class Cell { rnn = 1, gru = 3, lstm = 4 };

/// A node's inputs. Unlike in the file, the two matrices are [directions, terms, gates * hidden].
enum NetworkInput {
  signal_input,
  weights_input,
  recurrence_input,
  bias_input,
  lengths_input,
  hidden_input,
  cell_input,
  peepholes_input
};

struct Network {
  Cell cell;
  bool starts_in_reverse;
  std::int64_t directions;
  bool batch_first;
  bool linear_before_reset;
  bool couples_input_and_forget;
  std::optional<double> clip;
  std::vector<Activation> activations = {};  ///< Those of each direction in turn.
};

/// One direction of a network, and its state.
class Direction {
 public:
  Direction(const Network& network, const Call& in, std::int64_t index, std::int64_t batch)
      : network_(network),
        activations_(std::span(network.activations)
                         .subspan(index * network.activations.size() / network.directions)),
        wide_(accumulator_type(in[signal_input].dtype())),
        size_(in[recurrence_input].shape(1)) {
    // A GRU that resets its state first needs a product of its own for the candidate.
    const int together = network.cell == Cell::gru && !network.linear_before_reset
                             ? 2
                             : std::to_underlying(network.cell);
    const Tensor matrix = in[recurrence_input].at(0, index);
    const auto own = [&](NetworkInput i, int axis = 0) {
      return in[i] ? ops::widen(in[i].at(axis, index)) : Tensor();
    };
    const auto first_state = [&](NetworkInput i) {
      return in[i] ? own(i, network.batch_first) : ops::copy(ops::full({batch, size_}, 0, wide_));
    };
    hidden = first_state(hidden_input);
    if (network.cell == Cell::lstm) memory = first_state(cell_input);
    peepholes_ = own(peepholes_input);
    const Tensor biases =
        in[bias_input] ? ops::reshape(own(bias_input), {2, matrix.shape(1)}) : Tensor();
    if (biases) input_bias = biases.at(0, 0);
    const auto gates = [&](int first, int count) {
      return Gates{ops::pack_for_loop(gate(matrix, first, count)),
                   biases ? gate(biases.at(0, 1), first, count) : biases};
    };
    first_gates_ = gates(0, together);
    later_gates_ = gates(together, std::to_underlying(network.cell) - together);
  }

  /// `x` is the step's input times the weights.
  void step(const Tensor& x) {
    if (network_.cell == Cell::gru) return step_gru(x);
    if (network_.cell == Cell::lstm) return step_lstm(x);
    hidden = ops::map([&](Expr a, Expr b) { return activate(0, a + b); }, x,
                      recur(hidden, first_gates_));
  }

  Tensor hidden;
  Tensor memory;  ///< An LSTM's cell.
  Tensor input_bias;

 private:
  Expr activate(int which, Expr x) const {
    return activations_[which](network_.clip ? minimum(maximum(x, -*network_.clip), *network_.clip)
                                             : x);
  }

  Tensor gate(const Tensor& all, int first, int count = 1) const {
    return all ? all.slice(-1, first * size_, count * size_) : all;
  }

  /// What some gates multiply the state by, and then add.
  struct Gates {
    Tensor weights;
    Tensor bias;
  };

  Tensor recur(const Tensor& state, const Gates& gates) const {
    return ops::matmul(state, gates.weights, wide_, gates.bias);
  }

  void step_gru(const Tensor& x) {
    enum { update, reset, candidate };
    const Tensor r = recur(hidden, first_gates_);
    const Tensor was_reset =
        ops::map([&](Expr a, Expr b, Expr v) { return activate(0, a + b) * v; }, gate(x, reset),
                 gate(r, reset), network_.linear_before_reset ? gate(r, candidate) : hidden);
    const auto blend = [&](Expr xz, Expr rz, Expr xh, Expr rh, Expr before) {
      const Expr z = activate(0, xz + rz);
      return (1.0 - z) * activate(1, xh + rh) + z * before;
    };
    hidden =
        ops::map(blend, gate(x, update), gate(r, update), gate(x, candidate),
                 network_.linear_before_reset ? was_reset : recur(was_reset, later_gates_), hidden);
  }

  void step_lstm(const Tensor& x) {
    enum { input, output, forget, candidate };
    const Tensor r = recur(hidden, first_gates_);
    const auto peeping = [&](int which) {
      if (!peepholes_) return gate(r, which);
      return ops::map([](Expr sum, Expr p, Expr c) { return sum + p * c; }, gate(r, which),
                      gate(peepholes_, which), memory);
    };
    const auto remember = [&](Expr xi, Expr ri, Expr xf, Expr rf, Expr xc, Expr rc, Expr before) {
      const Expr i = activate(0, xi + ri);
      const Expr f = network_.couples_input_and_forget ? 1.0 - i : activate(0, xf + rf);
      return f * before + i * activate(1, xc + rc);
    };
    memory = ops::map(remember, gate(x, input), peeping(input), gate(x, forget), peeping(forget),
                      gate(x, candidate), gate(r, candidate), memory);
    hidden = ops::map(
        [&](Expr xo, Expr ro, Expr c) { return activate(0, xo + ro) * activations_[2](c); },
        gate(x, output), peeping(output), memory);
  }

  const Network& network_;
  std::span<const Activation> activations_;
  DType wide_;
  std::int64_t size_;
  Gates first_gates_;
  Gates later_gates_;
  Tensor peepholes_;
};

/// `x` is [steps, batch, terms].
void check_network(const Network& network, const Call& in, const Tensor& x) {
  const std::int64_t count = network.directions;
  const std::int64_t size = in[recurrence_input].shape(1);
  const std::int64_t gates = element_count({std::to_underlying(network.cell), size});
  const Dims state =
      network.batch_first ? Dims{x.shape(1), count, size} : Dims{count, x.shape(1), size};
  const Dims shapes[] = {in[signal_input].shape(),
                         {count, x.shape(2), gates},
                         {count, size, gates},
                         {count, 2 * gates},
                         {x.shape(1)},
                         state,
                         state,
                         {count, 3 * size}};
  constexpr std::string_view names[] = {"X",         "W",         "R", "B", "sequence_lens",
                                        "initial_h", "initial_c", "P"};
  for (std::size_t i = 0; i < std::size(shapes); ++i) {
    require(
        !in[i] || (in[i].shape() == shapes[i] && is_float(in[i].dtype()) == (i != lengths_input)),
        "{} does not suit {}, a hidden size of {} and {} direction(s)", names[i], in[signal_input],
        size, count);
  }
}

/// `inside` in the rows whose sequences reach `step`, and `outside` in the others.
Tensor where_running(const Tensor& lengths, std::int64_t step, const Tensor& inside,
                     const Tensor& outside) {
  const auto choose = [&](Expr length, Expr a, Expr b) {
    return select(length > static_cast<double>(step), a, b);
  };
  return inside ? ops::map(choose, lengths.unsqueeze(1), inside, outside) : inside;
}

Tensor run_network(const Network& network, const Call& in) {
  require(in[signal_input].rank() == 3, "expected [steps, batch, size], got {}", in[signal_input]);
  const Tensor x = in[signal_input].move_axis(network.batch_first, 0);
  check_network(network, in, x);
  const std::int64_t steps = x.shape(0);
  const Tensor& lengths = in[lengths_input];
  std::int64_t shortest = steps;
  for (const std::int64_t length : lengths ? ops::to_ints(lengths) : std::vector<std::int64_t>()) {
    require(length >= 0 && length <= steps, "sequence_lens holds {}, but there are {} steps",
            length, steps);
    shortest = std::min(shortest, length);
  }

  const Tensor zero = ops::scalar(0, accumulator_type(x.dtype()));
  const Tensor all = ops::allocate(
      zero.dtype(), {steps, network.directions, x.shape(1), in[recurrence_input].shape(1)});
  std::vector<Tensor> last[2];
  for (std::int64_t index = 0; index < network.directions; ++index) {
    Direction state(network, in, index, x.shape(1));
    const Tensor projected =
        ops::matmul(x, in[weights_input].at(0, index), zero.dtype(), state.input_bias);
    for (std::int64_t done = 0; done < steps && all.size() > 0; ++done) {
      const std::int64_t step = network.starts_in_reverse || index == 1 ? steps - 1 - done : done;
      const Tensor before[] = {state.hidden, state.memory};
      state.step(projected.at(0, step));
      const bool all_run = step < shortest;
      ops::copy_into(all_run ? state.hidden : where_running(lengths, step, state.hidden, zero),
                     all.at(0, step).at(0, index));
      if (!all_run) {
        state.hidden = where_running(lengths, step, state.hidden, before[0]);
        state.memory = where_running(lengths, step, state.memory, before[1]);
      }
      Interruptible::poll();
    }
    // As in ONNX Runtime, an empty sequence ends in zeros.
    for (int i = 0; const Tensor& end : {state.hidden, state.memory})
      last[i++].push_back(lengths && shortest == 0 ? where_running(lengths, 0, end, zero) : end);
  }
  for (std::size_t i = 1; i < in.outputs().size(); ++i)
    in.set_output(i, ops::convert(ops::stack(last[i - 1], network.batch_first), x.dtype()));
  return ops::convert(network.batch_first ? all.move_axis(2, 0) : all, x.dtype());
}

/// Each takes as many of the listed parameters as it has.
std::vector<Activation> activations_of(const Builder& n, Cell cell, std::int64_t directions) {
  std::vector<std::string> usual{"Tanh"};
  if (cell != Cell::rnn) usual.insert(usual.begin(), "Sigmoid");
  if (cell == Cell::lstm) usual.emplace_back("Tanh");
  std::vector<std::string> names = n.strings("activations");
  const std::size_t count = usual.size() * directions;
  require(names.empty() || names.size() >= count, "there must be {} activations", count);

  std::vector<Activation> activations;
  activations.reserve(count);
  for (std::size_t i = 0; i < count; ++i)
    activations.push_back(activation_named(names.empty() ? usual[i % usual.size()] : names[i]));
  for (int which = 0; which < 2; ++which) {
    const auto listed = n.find<Tensor>(which == 0 ? "activation_alpha" : "activation_beta");
    std::int64_t used = 0;
    for (Activation& activation : activations) {
      if (listed && used < listed->size() && which < activation.parameter_count)
        activation.parameters[which] = ops::to_double(listed->at(0, used++));
    }
  }
  return activations;
}

template <Cell cell>
void network(Builder& n) {
  const int direction = n.choice("direction", {"forward", "reverse", "bidirectional"});
  Network network{.cell = cell,
                  .starts_in_reverse = direction == 1,
                  .directions = direction == 2 ? 2 : 1,
                  .batch_first = n.flag("layout"),
                  .linear_before_reset = n.flag("linear_before_reset"),
                  .couples_input_and_forget = n.flag("input_forget"),
                  .clip = n.find<double>("clip")};
  network.activations = activations_of(n, cell, network.directions);
  Values inputs = n.inputs();
  for (const NetworkInput i : {weights_input, recurrence_input}) {
    inputs[i] = n.call({inputs[i]}, n.dtype(i), [](const Call& in) {
      require(in[0].rank() == 3, "expected weights for each direction, got {}", in[0]);
      return ops::contiguous(in[0].move_axis(1, 2));
    });
  }
  n.set_outputs(n.call(inputs, std::vector(n.output_count(), n.dtype()),
                       [network](const Call& in) { return run_network(network, in); }));
}

}  // namespace

Operators network_operators() {
  static constexpr Operator rows[] = {
      {"GRU", 7, network<Cell::gru>},
      {"LSTM", 7, network<Cell::lstm>},
      {"RNN", 7, network<Cell::rnn>},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
