#pragma once

#include <optional>

#include "graph/passes/editor.hpp"

namespace anybf16::graph {

struct SplitEpilogue {
  Epilogue epilogue;
  Values operands;
};

/// The elementwise `node` as an epilogue of its input at `position`. The parts that do not depend
/// on that input become nodes before it, since they may be far smaller. Returns nothing, and
/// changes nothing, if the epilogue would have too many operands.
std::optional<SplitEpilogue> split_epilogue(Editor& editor, const Node& node, std::size_t position);

}  // namespace anybf16::graph
