#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <string_view>

namespace anybf16::os {

/// A whole file, mapped for reading.
class MappedFile {
 public:
  /// Throws unless `path` is a regular file that can be read.
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::string_view bytes() const { return bytes_; }

  /// Whether the mapped bytes have changed. A file that was renamed or replaced is still whole.
  bool was_overwritten() const;

 private:
  std::filesystem::path path_;
  struct stat status_{};
  std::string_view bytes_ = "";
};

}  // namespace anybf16::os
