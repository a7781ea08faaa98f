// Writing files so that they appear whole or not at all.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace anybf16::os {

/// A folder beside `target`, to write files in. It goes with all that is left in it.
class Staging {
 public:
  explicit Staging(const std::filesystem::path& target);
  ~Staging();
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  const std::filesystem::path& folder() const { return folder_; }

  /// Replaces each of `targets` by the folder's file of the same name. The first may refer to the
  /// others, and is never seen beside versions of them that are not its own.
  void publish(std::span<const std::filesystem::path> targets) const;

 private:
  std::filesystem::path folder_;
};

/// Replaces the file in one step, so that a failure leaves what was there.
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// The text for `errno`.
std::string last_error();

}  // namespace anybf16::os
