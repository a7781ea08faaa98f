// Runs of a checkpoint's graph on the new tokens of some texts.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "anybf16/generate.hpp"
#include "core/backend.hpp"
#include "frontends/checkpoint/import.hpp"
#include "graph/texts.hpp"

namespace anybf16::generate {

struct CheckpointStep {
  std::vector<graph::TextRows> texts;
  /// Of each row.
  std::vector<Token> tokens;
  std::vector<std::int64_t> positions;
  std::int64_t text_length;  ///< What the rotary factors are chosen for.
};

/// Returns the [1, wanted rows, vocabulary] logits.
Tensor run_on_cpu(const InferenceSession& session, const CheckpointStep& step);

/// The same on a device. It has the pages of all texts, and replays the steps that repeat, which
/// then cost the host one upload and one launch. One thread may use it at a time.
class DeviceSteps {
 public:
  explicit DeviceSteps(const checkpoint::CacheRules& rules);

  /// The session must be the same each time. The result holds only until the next call.
  Tensor run(const InferenceSession& session, const CheckpointStep& step);

 private:
  /// All that a step's launches depend on, if all its rows are wanted.
  struct Shape {
    std::int64_t rows;
    std::int64_t texts;
    std::int64_t blocks;  ///< At least those of the longest text.
    auto operator<=>(const Shape&) const = default;
  };

  struct Repeated {
    std::int64_t last_step = 0;
    bool was_recorded = false;
    std::unique_ptr<Replay> replay;  ///< Null before that, or if the step cannot be replayed.
    Tensor numbers;
    Tensor logits;
  };

  void reserve_pages(const CheckpointStep& step);
  Tensor numbers_of(const CheckpointStep& step, const Shape& shape) const;
  Tensor run_graph(const InferenceSession& session, const CheckpointStep& step, const Shape& shape,
                   const Tensor& numbers) const;
  Repeated& find_repeated(const Shape& shape);

  std::vector<ops::KeyPool> pools_;
  bool may_replay_;
  std::map<Shape, Repeated> repeated_;
  std::int64_t steps_ = 0;
};

}  // namespace anybf16::generate
