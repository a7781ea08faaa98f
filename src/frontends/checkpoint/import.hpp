// A language model's checkpoint, as a graph that takes the next tokens of some texts.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "anybf16/session.hpp"
#include "frontends/checkpoint/rotary.hpp"
#include "graph/graph.hpp"
#include "io/file.hpp"

namespace anybf16::checkpoint {

/// What a caller must know to carry the caches from step to step.
struct CacheRules {
  /// By the name of each input of keys or values that has a window.
  std::map<std::string, std::int64_t> windows;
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
