// Reading files by mapping them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "anybf16/tensor.hpp"

namespace anybf16::io {

/// The bytes of a file, or of a string that stands in for one. Copies share them.
class Contents {
 public:
  static Contents map(const std::filesystem::path& path);
  static Contents hold(std::string bytes);

  std::string_view bytes() const { return bytes_; }

  /// The tensor whose `length` bytes start at `offset`. Throws unless they are all there and are
  /// just enough. It is a view if the bytes are aligned, and its pages leave memory with it.
  Tensor tensor(std::uint64_t offset, std::uint64_t length, DType dtype, const Dims& shape) const;

  /// Gives each of those tensors that still lives memory of its own, so that the file may change.
  /// Throws if it has changed already.
  void detach_tensors() const;

 private:
  struct Mapping;

  std::shared_ptr<const void> owner_;
  std::string_view bytes_;
  std::shared_ptr<Mapping> mapping_;  // Null for a string.
};

/// A copy of `bytes`, which must be just enough for the tensor.
Tensor copy_tensor(std::string_view bytes, DType dtype, const Dims& shape);

}  // namespace anybf16::io
