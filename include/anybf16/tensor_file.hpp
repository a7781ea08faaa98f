// Tensors in files.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "anybf16/tensor.hpp"

namespace anybf16 {

#pragma GCC visibility push(default)

struct NamedTensor {
  std::string name;  ///< Empty if the file gives none.
  Tensor tensor;
};

/// Reads a .pb (ONNX TensorProto), .npy, .npz or .safetensors file. From a file with several
/// tensors it takes the one called `name`. The result does not depend on the file.
NamedTensor load_tensor(const std::filesystem::path& path, std::string_view name = {});

/// Every array of an .npz file.
std::vector<NamedTensor> load_archive(const std::filesystem::path& path);

/// Writes an ONNX TensorProto. The file appears whole or not at all.
void save_tensor(const std::filesystem::path& path, const NamedTensor& tensor);

#pragma GCC visibility pop

}  // namespace anybf16
