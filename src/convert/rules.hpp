// What the conversions to f16 and bf16 know about each operator.
#pragma once

#include <string_view>
#include <vector>

#include "convert/measure.hpp"
#include "convert/protos.hpp"

namespace anybf16::conversion {

/// What is known of a value's size.
struct Range {
  double bound = infinity;  ///< No finite element is larger.
  double typical = 0;  ///< About its root mean square. Zero if nothing says that it is not tiny.
};

struct Operand {
  Range range;
  Tensor constant = {};  ///< If it is one.
  bool is_float = false;
};

/// An omitted input is not a float, and has a bound of zero.
using Operands = std::vector<Operand>;

struct Rule {
  enum Trait : unsigned {
    /// It is right in f16 if its inputs and outputs fit.
    narrows = 1,
    /// It gains enough from f16 to pay for casts around it.
    heavy = 2,
    /// A tiny or huge element of an input can be one of the output too.
    transparent = 4,
    /// It forms scores, which must fit as well.
    attends = 8,
  };

  std::string_view op;
  unsigned traits = 0;
  /// Of its first output. Null if nothing can be said.
  Range (*range)(const NodeProto&, const Operands&) = nullptr;
  /// One bit for each input in which a tiny element must not be lost.
  unsigned delicate_inputs = 0;

  bool has(Trait trait) const { return (traits & trait) != 0; }
  bool runs_in_f16() const { return has(narrows); }
};

/// For an operator that is not listed, a rule that keeps it in f32.
const Rule& rule_for(const NodeProto& node);

}  // namespace anybf16::conversion
