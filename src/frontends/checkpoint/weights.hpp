// A checkpoint's tensors, in one safetensors file or in shards.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "io/formats.hpp"

namespace anybf16::checkpoint {

class Weights {
 public:
  explicit Weights(const std::filesystem::path& folder);

  bool has(std::string_view name) const { return tensors_.contains(name); }

  /// The tensor, rounded to bf16. Throws unless it is a float of this shape.
  Tensor take(const std::string& name, const Dims& shape);

  /// The same for one item along its first axis. That leaves memory apart from the others.
  Tensor take_item(const std::string& name, const Dims& shape, std::int64_t index);

  /// Whether both exist, and have the same type, shape and bytes.
  bool are_equal(std::string_view first, std::string_view second) const;

  /// Throws if a tensor was not taken, unless `is_idle` says that it plays no part.
  void require_all_taken(const std::function<bool(std::string_view)>& is_idle) const;

  const std::vector<io::Contents>& files() const { return files_; }

 private:
  struct Entry {
    io::StoredTensor stored;
    std::size_t file;
    bool taken = false;
  };

  void add_file(const std::filesystem::path& path);
  const Entry& checked(const std::string& name, const Dims& shape);

  std::vector<io::Contents> files_;
  std::map<std::string, Entry, std::less<>> tensors_;
};

}  // namespace anybf16::checkpoint
