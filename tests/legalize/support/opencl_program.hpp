#pragma once

#include <CL/cl.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace anybf16::test {

/// A kernel's argument: a value, or an array that is copied to the device and back.
struct Argument {
  template <class T>
  static Argument value(T& x) {
    return {as_writable_bytes(std::span(&x, 1)), false};
  }
  template <class Range>
  static Argument array(Range& elements) {
    return {as_writable_bytes(std::span(elements)), true};
  }

  std::span<std::byte> bytes;
  bool is_array;
};

/// A SPIR-V module, built for the first OpenCL device. Failures throw.
class OpenclProgram {
 public:
  explicit OpenclProgram(std::string_view spirv, const char* options = "");

  /// Runs a kernel `repeats` times and returns its best time in seconds. A `group` size of 0 leaves
  /// the choice to the runtime.
  double run(const std::string& kernel, std::size_t items, std::size_t group,
             const std::vector<Argument>& arguments, int repeats = 1);

 private:
  std::shared_ptr<_cl_context> context_;
  std::shared_ptr<_cl_command_queue> queue_;
  std::shared_ptr<_cl_program> program_;
};

}  // namespace anybf16::test
