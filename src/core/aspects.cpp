#include "anybf16/device.hpp"

namespace anybf16 {

std::vector<std::pair<std::string_view, std::string_view>> Aspects::describe() const {
  const auto how = [](bool native) { return native ? "native" : "emulated"; };
  const auto whether = [](bool present) { return present ? "yes" : "no"; };
  return {{"bf16_conversion", how(native_bf16_conversion)},
          {"bf16_arithmetic", how(native_bf16_arithmetic)},
          {"bf16_dot", how(native_bf16_dot)},
          {"bf16_matrix", how(native_bf16_matrix)},
          {"f16", whether(f16)},
          {"f64", whether(f64)},
          {"f32_subnormals", whether(f32_subnormals)},
          {"f16_matrix", whether(f16_matrix)}};
}

}  // namespace anybf16
