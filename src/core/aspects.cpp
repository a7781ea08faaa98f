#include "core/aspects.hpp"

#include <cstdlib>

namespace anybf16 {

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_switched_on(const char* name) { return !setting(name).empty() && setting(name) != "0"; }

std::vector<std::pair<std::string_view, std::string_view>> Aspects::describe() const {
  const auto how = [](bool native) { return native ? "native" : "emulated"; };
  const auto whether = [](bool present) { return present ? "yes" : "no"; };
  return {{"bf16_conversion", how(native_bf16_conversion)},
          {"bf16_arithmetic", how(native_bf16_arithmetic)},
          {"bf16_dot", how(native_bf16_dot)},
          {"bf16_matrix", how(native_bf16_matrix)},
          {"f16", whether(f16)},
          {"f64", whether(f64)},
          {"f32_subnormals", whether(f32_subnormals)}};
}

}  // namespace anybf16
