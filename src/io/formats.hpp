#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "anybf16/tensor_file.hpp"
#include "io/file.hpp"

namespace anybf16::io {

Tensor read_npy(const Contents& file);

/// Each array, by the name that NumPy gave it.
std::vector<NamedTensor> read_npz(const Contents& file);

/// What the header of a .safetensors file says of a tensor. None of it has been checked.
struct StoredTensor {
  std::string type;
  Dims shape;
  std::uint64_t offset;  ///< In the file.
  std::uint64_t length;

  /// Throws if anybf16 has no such type.
  DType dtype() const;
  Tensor read(const Contents& file) const { return file.tensor(offset, length, dtype(), shape); }
};

std::map<std::string, StoredTensor, std::less<>> list_safetensors(const Contents& file);

/// The file's only tensor, or else the one called `name`.
NamedTensor read_safetensors(const Contents& file, std::string_view name);

}  // namespace anybf16::io
