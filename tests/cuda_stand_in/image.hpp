// What stands for a cubin or for PTX: a header, and a shared library for the host.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace stand_in {

struct Target {
  bool is_ptx;
  int sm;
  int release;  ///< That of the NVRTC that compiled it.
};

struct Image {
  Target target;
  std::string_view library;
};

std::string to_bytes(const Image& image);

/// Nothing unless `bytes` came from this version of the stand-in.
std::optional<Image> image_at(const char* bytes);

/// A new folder, which goes with all that is in it.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  /// Returns the file's path.
  std::string write(const std::string& name, std::string_view bytes) const;
  std::string read(const std::string& name) const;
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace stand_in
