// Nodes that run subgraphs. After the inputs that each lists come those that its subgraphs capture.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/call.hpp"

namespace anybf16::graph {

/// (condition). Runs its first subgraph if that is true, and else its second.
struct If {
  static constexpr std::string_view kind = "if";

  Tensor run(const Call& in) const;
};

/// What gives the collected outputs of a loop their shapes if no step runs.
struct EmptyOutputs {
  /// For each, the shape of one step's part as the model declares it. A free extent is negative.
  std::vector<std::optional<Dims>> declared;
  /// Whether a trial step may find the rest. It may not if the body holds a loop of its own.
  bool may_try_a_step = true;
};

/// (most steps, condition, state...) to the last state and the collected outputs. The body takes
/// (step, condition, state...) to (condition, state..., outputs to collect...).
struct Loop {
  static constexpr std::string_view kind = "loop";

  std::size_t carried;  ///< Tensors of state.
  EmptyOutputs if_empty;

  Tensor run(const Call& in) const;
};

/// The axis of a sequence's steps, and their direction.
struct ScanAxis {
  std::int64_t axis = 0;
  bool reversed = false;
};

/// (state..., sequences...) to the last state and the collected outputs. The body takes the state
/// and one item of each sequence.
struct Scan {
  static constexpr std::string_view kind = "scan";

  std::size_t carried;  ///< Tensors of state.
  std::vector<ScanAxis> input_axes;
  std::vector<ScanAxis> output_axes;
  EmptyOutputs if_empty;
  bool batched = false;  ///< Every input and output has a batch axis in front.

  Tensor run(const Call& in) const;
};

/// (a sequence, more sequences or tensors...) to a sequence for each output of the body. That takes
/// one item of each sequence, and the tensors whole.
struct SequenceMap {
  static constexpr std::string_view kind = "sequence_map";

  std::size_t operands;

  Tensor run(const Call& in) const;
};

}  // namespace anybf16::graph
