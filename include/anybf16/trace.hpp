#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace anybf16 {

/// A kernel that the selector chose.
struct KernelChoice {
  std::string_view name;
  std::string_view reason;
  int threads = 1;
};

/// One node of one run.
struct NodeTrace {
  std::string op;  ///< For fused nodes, their operators joined by "+".
  std::string name;
  std::string result;                 ///< The type and shape of the first output.
  std::vector<KernelChoice> kernels;  ///< Empty for a view, and for arithmetic on shapes.
  double seconds = 0;
  /// What the node computes, from which values, and the same for the nodes of its subgraphs.
  std::string definition = {};
};

using Trace = std::vector<NodeTrace>;

}  // namespace anybf16
