#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "anybf16/tensor.hpp"

namespace anybf16::graph {

/// The constants that several graphs of one model can see, as the branches of an If do. Each
/// graph's passes run apart, and ask here for what they would make of such weights, so that it is
/// kept once.
class SharedWeights {
 public:
  void add(const Tensor& weights);

  /// Whether `x` is a view of shared weights.
  bool contains(const Tensor& x) const { return forms_.contains(x.buffer()); }

  /// `convert(weights)`. For shared weights it is called once for each view and `form`.
  Tensor converted(const Tensor& weights, const std::string& form,
                   const std::function<Tensor(const Tensor&)>& convert);

  /// Shares `result`, which was computed from shared weights. Returns an earlier one if it is
  /// equal.
  Tensor derived(const Tensor& result);

  /// A pass calls this with the size of the weights that it has packed or quantised.
  std::function<void(std::int64_t bytes)> on_converted = [](std::int64_t /*bytes*/) {};

 private:
  struct Form {
    Tensor view;
    std::string name;
    Tensor result;
  };

  /// Holding a buffer keeps its address from being used again.
  std::vector<Tensor> held_;
  std::map<const Buffer*, std::vector<Form>> forms_;
  std::multimap<std::int64_t, Tensor> derived_by_size_;
};

}  // namespace anybf16::graph
