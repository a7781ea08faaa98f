#pragma once

namespace stand_in {

/// The release of CUDA that this copy of NVRTC or cuBLASLt stands for, such as 12090 for 12.9.
int release();

}  // namespace stand_in
