#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "anybf16/tensor.hpp"

namespace anybf16 {

class ContextScope;

#pragma GCC visibility push(default)

/// How a device does things. Every operation works on every device, whatever these say.
struct Aspects {
  // True where anybf16 uses the device's own bf16 instructions, false where it emulates them.
  bool native_bf16_conversion = false;
  bool native_bf16_arithmetic = false;
  bool native_bf16_dot = false;
  bool native_bf16_matrix = false;

  bool f16 = false;
  bool f64 = false;
  bool f32_subnormals = false;
  /// Whether bf16 products go to f16 matrix units, scaled so that no bit of an operand is lost.
  bool f16_matrix = false;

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
  /// Such as a native instruction that is not used because it failed its self-test.
  std::vector<std::string> notes = {};
};

std::vector<Device> devices();

/// Each back end or device that cannot be used, such as "cuda" or "cuda:1", and the reason.
std::vector<std::pair<std::string, std::string>> absent_backends();

/// The device called `name`. Throws if there is none.
Device find_device(std::string_view name);

/// The device in whose memory `x` lies.
const Device& device_of(const Tensor& x);

/// `x` in the memory of a device, with the same strides. Array functions and sessions read it
/// there, and an array function leaves its result there too.
Tensor to_device(const Tensor& x, std::string_view device);

/// `x` in main memory.
Tensor to_host(const Tensor& x);

/// While it lives, this thread's array functions run on a device. Operands in main memory are
/// copied there, and if all operands were, the result is copied back.
class UseDevice {
 public:
  explicit UseDevice(std::string_view device);
  ~UseDevice();
  UseDevice(const UseDevice&) = delete;
  UseDevice& operator=(const UseDevice&) = delete;

 private:
  std::unique_ptr<ContextScope> scope_;
};

/// Limits the threads of array functions, and of sessions that have no limit of their own.
void set_num_threads(int threads);

/// The current limit. At first, the number of cores that this process may use.
int get_num_threads();

/// Limits the main memory that all of this process's tensors take together, but for mapped files.
/// Work that would pass the limit throws before it allocates.
void set_memory_limit(std::int64_t bytes);

/// At first, all the memory of the machine or container.
std::int64_t get_memory_limit();

#pragma GCC visibility pop

}  // namespace anybf16
