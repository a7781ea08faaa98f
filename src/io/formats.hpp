#pragma once

#include <string_view>

#include "anybf16/tensor_file.hpp"
#include "io/file.hpp"

namespace anybf16::io {

Tensor read_npy(const Contents& file);

NamedTensor read_safetensors(const Contents& file, std::string_view name);

}  // namespace anybf16::io
