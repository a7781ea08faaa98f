#include "backends/gpu/drivers.hpp"
#include "base/check.hpp"

namespace anybf16::gpu {

Drivers cuda_drivers() { fail("this build leaves CUDA out; `make build` includes it"); }

}  // namespace anybf16::gpu
