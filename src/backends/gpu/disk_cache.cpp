#include "backends/gpu/disk_cache.hpp"

#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/check.hpp"
#include "base/os/settings.hpp"
#include "base/os/write_file.hpp"

namespace anybf16::gpu {
namespace {

namespace fs = std::filesystem;

/// Empty if there is nowhere to keep files.
fs::path cache_folder() {
  if (const auto chosen = os::setting("ANYBF16_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const auto base = os::setting("XDG_CACHE_HOME"); !base.empty())
    return fs::path(base) / "anybf16";
  const auto home = os::setting("HOME");
  return home.empty() ? fs::path() : fs::path(home) / ".cache" / "anybf16";
}

std::string digest(std::string_view text) {
  return fmt::format("{:016x}", std::hash<std::string_view>()(text));
}

std::string file_name(const std::string& key, std::string_view kind) {
  return fmt::format("{}.{}", digest(key), kind);
}

/// Ties contents to their key. Drivers crash on damaged binaries, so none may reach them.
std::string seal(const std::string& key, std::string_view contents) {
  return digest(key + std::string(contents));
}

}  // namespace

std::string read_cached(const std::string& key, std::string_view kind) {
  const fs::path folder = cache_folder();
  if (folder.empty()) return {};
  std::ostringstream file;
  file << std::ifstream(folder / file_name(key, kind), std::ios::binary).rdbuf();
  const std::string_view entry = file.view();
  const std::string_view contents = entry.substr(std::min(entry.size(), digest("").size()));
  return std::string(entry.starts_with(seal(key, contents)) ? contents : "");
}

void write_cached(const std::string& key, std::string_view kind, const std::string& contents) {
  const fs::path folder = cache_folder();
  if (folder.empty()) return;
  try {
    fs::create_directories(folder);
    os::write_file(folder / file_name(key, kind), seal(key, contents) + contents);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it costs only time.
  }
}

}  // namespace anybf16::gpu
