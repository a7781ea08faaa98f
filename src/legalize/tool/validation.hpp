#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace anybf16::legalize {

/// What SPIRV-Tools finds wrong with a SPIR-V binary; nothing if it is valid.
std::optional<std::string> validation_error(std::string_view binary);

}  // namespace anybf16::legalize
