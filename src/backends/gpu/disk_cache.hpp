// What is kept from one process to the next: compiled kernels, and verdicts on devices.
#pragma once

#include <string>
#include <string_view>

namespace anybf16::gpu {

/// What was kept under `key`. Empty if nothing was, or if it is damaged. `kind` is the extension of
/// the file.
std::string read_cached(const std::string& key, std::string_view kind);

/// Does nothing if the folder cannot be written.
void write_cached(const std::string& key, std::string_view kind, const std::string& contents);

}  // namespace anybf16::gpu
