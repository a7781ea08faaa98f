#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace anybf16 {

/// How a device does things. Every operation works on every device, whatever these say.
struct Aspects {
  // True where anybf16 uses the device's own bf16 instructions, false where it emulates them.
  bool native_bf16_conversion = false;
  bool native_bf16_arithmetic = false;
  bool native_bf16_dot = false;
  bool native_bf16_matrix = false;

  bool f64 = false;
  bool f32_subnormals = false;

  /// Each aspect's name, and "native" or "emulated", "yes" or "no".
  std::vector<std::pair<std::string_view, std::string_view>> describe() const;
};

struct Device {
  std::string name;             ///< What selects the device, such as "cpu".
  std::string hardware;         ///< The maker's name for it.
  std::string instruction_set;  ///< The one in use, such as "avx2".
  /// All that the device could use, fastest first.
  std::vector<std::string> instruction_sets;
  Aspects aspects;
};

std::vector<Device> devices();

/// The device called `name`. Throws if there is none.
Device find_device(std::string_view name);

/// Limits the threads of array functions, and of sessions that have no limit of their own.
void set_num_threads(int threads);

/// The current limit. At first, the number of cores that this process may use.
int get_num_threads();

}  // namespace anybf16
