#include "backends/gpu/cuda/libraries.hpp"

#include <algorithm>
#include <vector>

#include "base/check.hpp"

namespace anybf16::gpu {
namespace {

namespace fs = std::filesystem;

/// Empty if `folder` cannot be read.
fs::directory_iterator entries_of(const fs::path& folder) {
  std::error_code ignored;
  return {folder, ignored};
}

/// NVIDIA's wheels put their libraries in site-packages/nvidia/*/lib. Ours is in
/// site-packages/anybf16 if it came in a wheel, and else in an environment's lib.
std::vector<fs::path> wheel_folders() {
  std::vector<fs::path> sites{os::own_folder().parent_path()};
  for (const fs::path& entry : entries_of(os::own_folder())) {
    if (entry.filename().string().starts_with("python3")) sites.push_back(entry / "site-packages");
  }
  std::vector<fs::path> folders;
  for (const fs::path& site : sites) {
    for (const fs::path& package : entries_of(site / "nvidia")) folders.push_back(package / "lib");
  }
  return folders;
}

}  // namespace

void use_cuda_library(std::string_view name, CudaVersion driver,
                      const std::function<void(const os::SharedLibrary&)>& use) {
  // Wheels come before the system, because a process has one library of each name, and a PyTorch
  // that is imported later needs that of its wheels.
  const std::vector<fs::path> folders = wheel_folders();
  std::vector<std::string> causes;
  // A driver takes the code of every release of its own major version, and of earlier ones.
  for (int major = std::min(driver.major, newest_cuda); major >= oldest_cuda; --major) {
    try {
      return use(os::SharedLibrary(fmt::format("lib{}.so.{}", name, major), folders));
    } catch (const Error& error) {
      causes.emplace_back(error.what());
    }
  }
  fail("no lib{} suits this card and driver ({}); `pip install anybf16[cuda]` brings one", name,
       fmt::join(causes, "; "));
}

}  // namespace anybf16::gpu
