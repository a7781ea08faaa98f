// A language model's checkpoint, as a graph that takes the next tokens of some texts.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "anybf16/session.hpp"
#include "frontends/checkpoint/rotary.hpp"
#include "graph/graph.hpp"
#include "io/file.hpp"

namespace anybf16::checkpoint {

/// What a caller must know to carry the caches from step to step.
struct CacheRules {
  /// The keys and values of one layer.
  struct Keys {
    std::int64_t heads;
    std::int64_t head_size;
    std::int64_t window;  ///< Zero for none.
  };

  // By the slots of graph::TextState.
  std::vector<Keys> keys;
  std::vector<std::int64_t> recurrent_bytes;
  RotaryChange rotary_change;
};

struct Imported {
  graph::Graph graph;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  CacheRules rules;
  std::vector<io::Contents> files;  ///< The graph's constants are views of these.
};

/// From config.json and the safetensors files in `folder`.
Imported import_checkpoint(const std::filesystem::path& folder);

}  // namespace anybf16::checkpoint
