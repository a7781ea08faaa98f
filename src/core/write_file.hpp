#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace anybf16 {

/// Replaces the file in one step, so that a failure leaves what was there.
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// The text for `errno`.
std::string last_error();

}  // namespace anybf16
