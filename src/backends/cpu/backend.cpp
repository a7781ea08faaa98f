#include "backends/cpu/backend.hpp"

#include <hwy/timer.h>

#include <cstdlib>
#include <string_view>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/product.hpp"
#include "backends/cpu/target.hpp"

namespace anybf16::cpu {
namespace {

std::string processor_name() {
  char name[100];
  return hwy::platform::GetCpuString(name) ? name : "CPU";
}

bool emulation_forced() {
  const char* value = std::getenv("ANYBF16_EMULATE");
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

Backend make_backend() {
  Backend backend({
      .name = "cpu",
      .hardware = processor_name(),
      .instruction_set = std::string(name_of(active_target())),
      .instruction_sets = usable_target_names(),
      .aspects = {.native_bf16_dot = !emulation_forced() && native_dot_works(),
                  .f64 = true,
                  .f32_subnormals = true},
  });
  for (const auto add :
       {add_conv_kernels, add_copy_kernels, add_elementwise_kernels, add_indexing_kernels,
        add_matmul_kernels, add_normalize_kernels, add_pool_kernels, add_reduce_kernels,
        add_scan_kernels, add_top_k_kernels}) {
    add(backend);
  }
  return backend;
}

}  // namespace

const Backend& backend() {
  static const Backend instance = make_backend();
  return instance;
}

}  // namespace anybf16::cpu
