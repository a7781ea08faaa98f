#include "backends/gpu/kernel_cache.hpp"

#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/aspects.hpp"
#include "core/check.hpp"
#include "core/write_file.hpp"

namespace anybf16::gpu {
namespace {

namespace fs = std::filesystem;

/// Empty if there is nowhere to keep files.
fs::path cache_folder() {
  if (const auto chosen = setting("ANYBF16_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const auto base = setting("XDG_CACHE_HOME"); !base.empty()) return fs::path(base) / "anybf16";
  const auto home = setting("HOME");
  return home.empty() ? fs::path() : fs::path(home) / ".cache" / "anybf16";
}

std::string digest(std::string_view text) {
  return fmt::format("{:016x}", std::hash<std::string_view>()(text));
}

/// Ties a binary to its key. Drivers crash on damaged binaries, so none may reach them.
std::string seal(const std::string& key, std::string_view binary) {
  return digest(key + std::string(binary));
}

/// Empty unless the file holds a whole binary for `key`.
std::string read_entry(const fs::path& file, const std::string& key) {
  std::ostringstream contents;
  contents << std::ifstream(file, std::ios::binary).rdbuf();
  const std::string_view entry = contents.view();
  const std::string_view binary = entry.substr(std::min(entry.size(), digest("").size()));
  return std::string(entry.starts_with(seal(key, binary)) ? binary : "");
}

/// Runs `work`, whose failure costs only time. Returns whether it succeeded.
template <class Work>
bool attempt(const Work& work) {
  try {
    work();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

std::string_view kernel_file(std::string_view name) {
  static const std::map<std::string_view, std::string_view> files = {
#include "kernel_files.inc"
  };
  return files.at(name);
}

Handle KernelCache::find(const std::string& definitions, const std::string& code,
                         std::string_view file, const std::string& name) {
  const std::lock_guard lock(mutex_);
  Module& module = modules_[definitions + code + std::string(file)];
  if (module.handle == nullptr) {
    module.handle =
        load_or_compile(fmt::format("{}{}{}{}{}", definitions, kernel_file(info_.dialect),
                                    kernel_file("common"), code, kernel_file(file)));
  }
  Handle& kernel = module.kernels[name];
  if (kernel == nullptr) kernel = driver_.find_kernel(module.handle, name);
  return kernel;
}

Handle KernelCache::load_or_compile(const std::string& source) {
  const fs::path folder = cache_folder();
  if (folder.empty()) return driver_.load(driver_.compile(source));
  const std::string key = info_.compiler + source;
  const fs::path file = folder / (digest(key) + ".bin");

  Handle module = nullptr;
  const std::string cached = read_entry(file, key);
  if (!cached.empty() && attempt([&] { module = driver_.load(cached); })) return module;

  const std::string binary = driver_.compile(source);
  attempt([&] {
    fs::create_directories(folder);
    write_file(file, seal(key, binary) + binary);
  });
  return driver_.load(binary);
}

}  // namespace anybf16::gpu
