// The C++ headers inside a CUDA kernel. The tests compile this and do not run it.

#include <limits>

#include "anybf16/bfloat16_cuda.hpp"
#include "header_kernel.hpp"

using anybf16::bfloat16;

__global__ void evaluate(Operation operation, const lanes_test::Operands* operands,
                         std::uint64_t* results) {
  const std::uint64_t i = blockIdx.x * blockDim.x + threadIdx.x;
  results[i] = lanes_test::evaluate(operation, operands[i], i);
}

__global__ void exchange(__nv_bfloat16* values) {
  constexpr bfloat16 third = bfloat16(1) / bfloat16(3.0);
  bfloat16 x(values[threadIdx.x]);
  x *= third;
  values[threadIdx.x] = static_cast<__nv_bfloat16>(x - std::numeric_limits<bfloat16>::epsilon());
}
