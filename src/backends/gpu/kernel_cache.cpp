#include "backends/gpu/kernel_cache.hpp"

#include "backends/gpu/disk_cache.hpp"
#include "base/check.hpp"

namespace anybf16::gpu {

const std::map<std::string_view, std::string_view>& kernel_files() {
  static const std::map<std::string_view, std::string_view> files = {
#include "kernel_files.inc"
  };
  return files;
}

void KernelCache::define(std::string definitions) {
  definitions_ = std::move(definitions);
  modules_.clear();
}

Handle KernelCache::find(const std::string& definitions, std::string_view code,
                         std::string_view file, const std::string& name, int group_size) {
  const std::lock_guard lock(mutex_);
  const std::string macros = fmt::format("{}#define GROUP {}\n", definitions, group_size);
  Module& module = modules_[fmt::format("{}{}{}", macros, code, file)];
  if (module.handle == nullptr) {
    module.handle = load_or_compile(fmt::format("{}{}{}{}{}{}", definitions_, macros,
                                                kernel_file(info_.dialect), kernel_file("common"),
                                                code, kernel_file(file)));
  }
  if (const auto known = module.kernels.find(name); known != module.kernels.end())
    return known->second;
  Handle kernel = driver_.find_kernel(module.handle, name);
  return module.kernels[name] = driver_.fits(kernel, group_size) ? kernel : nullptr;
}

Handle KernelCache::load_or_compile(const std::string& source) {
  const std::string key = info_.compiler + source;
  if (const std::string cached = read_cached(key, "bin"); !cached.empty()) {
    try {
      return driver_.load(cached);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a new binary may do better.
    }
  }
  const std::string binary = driver_.compile(source);
  write_cached(key, "bin", binary);
  return driver_.load(binary);
}

}  // namespace anybf16::gpu
