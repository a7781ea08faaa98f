#include "backends/gpu/cuda/compiler.hpp"

#include <nvrtc.h>

#include <algorithm>
#include <vector>

#include "base/check.hpp"

namespace anybf16::gpu {

// NOLINTBEGIN(readability-identifier-naming)
struct CudaCompiler::Api {
  os::SharedLibrary library;
  ANYBF16_IMPORT(nvrtcCompileProgram);
  ANYBF16_IMPORT(nvrtcCreateProgram);
  ANYBF16_IMPORT(nvrtcDestroyProgram);
  ANYBF16_IMPORT(nvrtcGetCUBIN);
  ANYBF16_IMPORT(nvrtcGetCUBINSize);
  ANYBF16_IMPORT(nvrtcGetErrorString);
  ANYBF16_IMPORT(nvrtcGetNumSupportedArchs);
  ANYBF16_IMPORT(nvrtcGetPTX);
  ANYBF16_IMPORT(nvrtcGetPTXSize);
  ANYBF16_IMPORT(nvrtcGetProgramLog);
  ANYBF16_IMPORT(nvrtcGetProgramLogSize);
  ANYBF16_IMPORT(nvrtcGetSupportedArchs);
  ANYBF16_IMPORT(nvrtcVersion);
  // NOLINTEND(readability-identifier-naming)

  void check(nvrtcResult status) const {
    require(status == NVRTC_SUCCESS, "NVRTC failed: {}", nvrtcGetErrorString(status));
  }

  /// In ascending order.
  std::vector<int> architectures() const {
    int count = 0;
    check(nvrtcGetNumSupportedArchs(&count));
    std::vector<int> list(count);
    check(nvrtcGetSupportedArchs(list.data()));
    return list;
  }

  template <class GetSize, class Get>
  std::string output_of(nvrtcProgram program, GetSize get_size, Get get) const {
    std::size_t size = 0;
    check(get_size(program, &size));
    std::string output(size, '\0');
    check(get(program, output.data()));
    return output;
  }
};

CudaCompiler::CudaCompiler(int sm, CudaVersion driver) : sm_(sm), driver_(driver) {
  use_cuda_library("nvrtc", driver, [&](const os::SharedLibrary& library) { choose(library); });
}

void CudaCompiler::choose(const os::SharedLibrary& library) {
  api_ = std::make_shared<const Api>(Api{library});
  api_->check(api_->nvrtcVersion(&version_.major, &version_.minor));
  const std::vector<int> known = api_->architectures();
  const auto newer = std::ranges::upper_bound(known, sm_);
  require(newer != known.begin(), "NVRTC {}.{} starts at sm_{}", version_.major, version_.minor,
          known.at(0));
  const int nearest = *std::prev(newer);
  // The driver compiles PTX for any later card, unless the PTX is of a later release than its own.
  require(nearest == sm_ || version_ <= driver_, "NVRTC {}.{} is newer than the driver",
          version_.major, version_.minor);
  architecture_ = fmt::format("{}_{}", nearest == sm_ ? "sm" : "compute", nearest);
}

DriverInfo CudaCompiler::describe(const std::string& name, const std::string& hardware) const {
  const std::string instruction_set = fmt::format("sm_{}", sm_);
  const std::string compiler =
      fmt::format("NVRTC {}.{} for {}", version_.major, version_.minor, architecture_);
  const bool has_bf16 = sm_ >= 80;
  return {.device = {.name = name,
                     .hardware = hardware,
                     .instruction_set = instruction_set,
                     .instruction_sets = {instruction_set},
                     .aspects = {.native_bf16_conversion = has_bf16,
                                 .native_bf16_arithmetic = has_bf16,
                                 .native_bf16_matrix = has_bf16,
                                 .f16 = sm_ >= 53,
                                 .f64 = true,
                                 .f32_subnormals = true,
                                 .f16_matrix = sm_ >= 70}},
          .driver = fmt::format("CUDA {}.{}, {}", driver_.major, driver_.minor, compiler),
          .dialect = "cuda",
          .compiler = compiler,
          .divides_exactly = true};
}

CudaCompiler::Output CudaCompiler::compile(const std::string& source,
                                           const char* extra_option) const {
  const Api& api = *api_;
  nvrtcProgram program = nullptr;
  api.check(api.nvrtcCreateProgram(&program, source.c_str(), "anybf16.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(
      &program, api.nvrtcDestroyProgram);

  const std::string architecture = "--gpu-architecture=" + architecture_;
  std::vector options = {architecture.c_str(), "--std=c++17", "--fmad=false",
                         "--device-as-default-execution-space", "-w"};
  if (extra_option != nullptr) options.push_back(extra_option);
  const nvrtcResult status = api.nvrtcCompileProgram(program, options.size(), options.data());
  const std::string log =
      api.output_of(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog);
  require(status == NVRTC_SUCCESS, "a kernel failed to build ({}): {}",
          api.nvrtcGetErrorString(status), log.c_str());
  return {architecture_.starts_with("sm")
              ? api.output_of(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN)
              : api.output_of(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX),
          log};
}

}  // namespace anybf16::gpu
