#include "backends/gpu/cuda/compiler.hpp"

#include <nvrtc.h>

#include <array>
#include <memory>

#include "backends/gpu/shared_library.hpp"
#include "core/check.hpp"

namespace anybf16::gpu {
namespace {

// NOLINTBEGIN(readability-identifier-naming)
struct Api {
  SharedLibrary library{"libnvrtc.so.13", "libnvrtc.so.12"};
  ANYBF16_IMPORT(nvrtcCompileProgram);
  ANYBF16_IMPORT(nvrtcCreateProgram);
  ANYBF16_IMPORT(nvrtcDestroyProgram);
  ANYBF16_IMPORT(nvrtcGetCUBIN);
  ANYBF16_IMPORT(nvrtcGetCUBINSize);
  ANYBF16_IMPORT(nvrtcGetErrorString);
  ANYBF16_IMPORT(nvrtcGetProgramLog);
  ANYBF16_IMPORT(nvrtcGetProgramLogSize);
  ANYBF16_IMPORT(nvrtcVersion);
};
// NOLINTEND(readability-identifier-naming)

const Api& nvrtc() {
  static const Api api;
  return api;
}

void check(nvrtcResult status) {
  require(status == NVRTC_SUCCESS, "NVRTC failed: {}", nvrtc().nvrtcGetErrorString(status));
}

template <class GetSize, class Get>
std::string output_of(nvrtcProgram program, GetSize get_size, Get get) {
  std::size_t size = 0;
  check(get_size(program, &size));
  std::string output(size, '\0');
  check(get(program, output.data()));
  return output;
}

}  // namespace

DriverInfo describe_cuda_device(const std::string& name, const std::string& hardware, int sm) {
  int major = 0;
  int minor = 0;
  check(nvrtc().nvrtcVersion(&major, &minor));
  const std::string architecture = fmt::format("sm_{}", sm);
  const bool has_bf16 = sm >= 80;
  return {.device = {.name = name,
                     .hardware = hardware,
                     .instruction_set = architecture,
                     .instruction_sets = {architecture},
                     .aspects = {.native_bf16_conversion = has_bf16,
                                 .native_bf16_arithmetic = has_bf16,
                                 .native_bf16_matrix = has_bf16,
                                 .f16 = true,
                                 .f64 = true,
                                 .f32_subnormals = true}},
          .dialect = "cuda",
          .compiler = fmt::format("NVRTC {}.{} {}", major, minor, architecture),
          .divides_exactly = true};
}

std::string compile_for_cuda(const std::string& source, int sm) {
  const Api& api = nvrtc();
  nvrtcProgram program = nullptr;
  check(api.nvrtcCreateProgram(&program, source.c_str(), "anybf16.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(
      &program, api.nvrtcDestroyProgram);

  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", sm);
  const std::array options = {architecture.c_str(), "--std=c++17", "--fmad=false",
                              "--device-as-default-execution-space", "-w"};
  const nvrtcResult status = api.nvrtcCompileProgram(program, options.size(), options.data());
  if (status != NVRTC_SUCCESS) {
    fail("a kernel failed to build ({}): {}", api.nvrtcGetErrorString(status),
         output_of(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog).c_str());
  }
  return output_of(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN);
}

}  // namespace anybf16::gpu
