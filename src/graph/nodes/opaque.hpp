#pragma once

#include <functional>
#include <string_view>

#include "graph/call.hpp"
#include "graph/inference.hpp"

namespace anybf16::graph {

/// A rare operator, of which passes know only how the shape of output 0 follows from input 0.
struct Opaque {
  static constexpr std::string_view kind = "opaque";

  enum class Keeps { nothing, rank, shape };

  /// Whether it runs as the model loads, if its inputs are constant.
  enum class Folds { unless_it_grows, always, never };

  std::function<Tensor(const Call&)> run;
  Keeps keeps = Keeps::nothing;
  Folds folds = Folds::unless_it_grows;
  bool takes_containers = false;  ///< Sequences and empty optionals.

  void infer(Inference& in) const {
    const Dims* shape = in.shape(0);
    if (shape == nullptr || keeps == Keeps::nothing) return;
    in.set_shape(keeps == Keeps::shape ? *shape : in.new_symbols(shape->size()));
  }
};

}  // namespace anybf16::graph
