#pragma once

#include "lane_builder.hpp"
#include "operation.hpp"

namespace anybf16::legalize {

/// Emits a cast instruction's conversion from or to bfloat.
llvm::Value* lower_conversion(LaneBuilder& builder, const Operation& operation);

}  // namespace anybf16::legalize
