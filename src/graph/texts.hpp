// A run of a checkpoint's graph on several texts. Their new tokens follow each other in one
// sequence, and the nodes that look back keep what they need of each text apart.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "ops/key_blocks.hpp"

namespace anybf16::graph {

/// What the nodes carry from one step of a text to the next. Each has a `slot` in one of the lists.
struct TextState {
  std::vector<ops::KeyBlocks> keys;
  /// No tensor stands for zeros.
  std::vector<Tensor> recurrent;
  /// What `recurrent` was when the text had these lengths.
  std::map<std::int64_t, std::vector<Tensor>> earlier;
};

/// One text's share of a step.
struct TextRows {
  TextState* state;
  std::int64_t past;  ///< How many tokens came before.
  std::int64_t count;
  std::int64_t wanted;    ///< How many of the last rows need logits.
  std::int64_t undoable;  ///< Before this many of the last rows, recurrent state is kept.
};

struct Texts {
  std::span<const TextRows> rows = {};
  /// On a device, the pages of each slot of keys. Those have room for the new rows already.
  std::span<const primitive::KeyPages> pages = {};
};

}  // namespace anybf16::graph
