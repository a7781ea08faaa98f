#include "backends/cpu/backend.hpp"

#include <hwy/timer.h>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/product/product.hpp"
#include "backends/cpu/runtime/target.hpp"
#include "base/os/limits.hpp"
#include "base/os/settings.hpp"

namespace anybf16::cpu {
namespace {

std::string processor_name() {
  char name[100];
  return hwy::platform::GetCpuString(name) ? name : "CPU";
}

Device describe_cpu() {
  Device device{.name = "cpu",
                .hardware = processor_name(),
                .instruction_set = std::string(name_of(active_target())),
                .instruction_sets = usable_target_names(),
                .aspects = {.f16 = os::has_f16_arithmetic(), .f64 = true, .f32_subnormals = true}};
  if (tile_kernels().dot_pairs != nullptr && !os::emulation_forced()) {
    device.aspects.native_bf16_dot = native_dot_works();
    if (!device.aspects.native_bf16_dot)
      device.notes.emplace_back("the native bf16 dot product failed its self-test");
  }
  return device;
}

Backend make_backend() {
  Backend backend(describe_cpu());
  for (const auto add : {add_attention_kernels,
                         add_cached_attention_kernels,
                         add_conv_kernels,
                         add_copy_kernels,
                         add_delta_rule_kernels,
                         add_elementwise_kernels,
                         add_indexing_kernels,
                         add_matmul_kernels,
                         add_narrow_product_kernels,
                         add_norm_kernels,
                         add_pool_kernels,
                         add_mix_rows_kernels,
                         add_integer_product_kernels,
                         add_quantize_kernels,
                         add_quantized_kernels,
                         add_reduce_kernels,
                         add_rotate_kernels,
                         add_scan_kernels,
                         add_softmax_kernels,
                         add_spelled_attention_kernels,
                         add_top_k_kernels}) {
    add(backend);
  }
  return backend;
}

}  // namespace

const Backend& backend() {
  // Never destroyed: other threads may still be working as the process exits.
  static const Backend& instance = *new Backend(make_backend());
  return instance;
}

}  // namespace anybf16::cpu
