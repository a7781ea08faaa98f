// Compiled kernels, kept in memory and on disk.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "backends/gpu/driver.hpp"

namespace anybf16::gpu {

/// The text of each kernels/NAME.cl, by NAME.
const std::map<std::string_view, std::string_view>& kernel_files();

inline std::string_view kernel_file(std::string_view name) { return kernel_files().at(name); }

class KernelCache {
 public:
  explicit KernelCache(Driver& driver) : driver_(driver), info_(driver.info()) {}

  /// Sets the macros that tell all kernels about the device.
  void define(std::string definitions);
  const std::string& definitions() const { return definitions_; }

  /// The kernel `name` in the kernel file `file`. `definitions` go in front of the lane code, and
  /// `code` between that and the file. Null if the device cannot run it in groups of this size.
  Handle find(const std::string& definitions, std::string_view code, std::string_view file,
              const std::string& name, int group_size);

 private:
  struct Module {
    Handle handle = nullptr;
    std::map<std::string, Handle> kernels;
  };

  Handle load_or_compile(const std::string& source);

  Driver& driver_;
  DriverInfo info_;
  std::mutex mutex_;
  std::string definitions_;
  std::unordered_map<std::string, Module> modules_;
};

}  // namespace anybf16::gpu
