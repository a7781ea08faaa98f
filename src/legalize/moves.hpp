#pragma once

#include <llvm/IR/Instruction.h>

namespace anybf16::legalize {

/// Makes a load, store, select, phi, shuffle or the like work on i16, between bitcasts. Every back
/// end can move integers. With bfloat some lack an instruction, and some convert to float and back,
/// which quiets a signalling NaN. An intrinsic is replaced by a new call.
void move_bits(llvm::Instruction& move);

}  // namespace anybf16::legalize
