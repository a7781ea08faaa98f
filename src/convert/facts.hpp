// Whether each bf16 value fits f16.
#pragma once

#include <string_view>

#include "convert/rules.hpp"
#include "convert/steps.hpp"

namespace anybf16::conversion {

inline constexpr double largest_f16 = 65504;
inline constexpr std::string_view unknown_range = "its range is neither proved nor measured";

struct Facts {
  Operand operand;
  double peak = infinity;        ///< The bound, without headroom.
  std::string_view misfit = {};  ///< Why a bf16 value must stay in f32. Empty if it fits.
};

using FactsByName = std::unordered_map<std::string, Facts>;

/// `nodes` are all those of `graph` and its subgraphs, in order.
FactsByName find_facts(const GraphProto& graph, const std::vector<const NodeProto*>& nodes,
                       const Values& values, io::ProtoFile& file, const Measurements& measurements,
                       Caution caution);

}  // namespace anybf16::conversion
