#include "io/file.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/check.hpp"
#include "base/os/mapped_file.hpp"
#include "core/mapped_buffer.hpp"

namespace anybf16::io {
namespace {

void check_length(std::uint64_t length, DType dtype, const Dims& shape) {
  const std::int64_t needed = element_count(shape) * size_of(dtype);
  require(std::cmp_equal(length, needed), "{}{} needs {} bytes of data, but has {}", dtype, shape,
          needed, length);
}

}  // namespace

struct Contents::Mapping {
  std::shared_ptr<const os::MappedFile> file;
  std::vector<std::weak_ptr<MappedBuffer>> views;
};

Contents Contents::map(const std::filesystem::path& path) {
  const auto file = std::make_shared<const os::MappedFile>(path);
  Contents contents;
  contents.owner_ = file;
  contents.bytes_ = file->bytes();
  contents.mapping_ = std::make_shared<Mapping>(file);
  return contents;
}

Contents Contents::hold(std::string bytes) {
  const auto text = std::make_shared<const std::string>(std::move(bytes));
  Contents contents;
  contents.owner_ = text;
  contents.bytes_ = *text;
  return contents;
}

Tensor Contents::tensor(std::uint64_t offset, std::uint64_t length, DType dtype,
                        const Dims& shape) const {
  require(offset <= bytes_.size() && length <= bytes_.size() - offset,
          "the file is cut short: it has {} bytes, but {} are needed from byte {} on",
          bytes_.size(), length, offset);
  check_length(length, dtype, shape);
  const std::string_view data = bytes_.substr(offset, length);
  if (!mapping_) return copy_tensor(data, dtype, shape);

  const auto view = std::make_shared<MappedBuffer>(data, owner_);
  // The view's end then frees the pages that the copy has read.
  if (offset % size_of(dtype) != 0 || dtype == DType::boolean)
    return copy_tensor(data, dtype, shape);
  mapping_->views.push_back(view);
  return {view, dtype, shape};
}

void Contents::detach_tensors() const {
  if (!mapping_) return;
  for (const auto& view : std::exchange(mapping_->views, {})) {
    if (const auto buffer = view.lock()) buffer->detach();
  }
  require(!mapping_->file->was_overwritten(), "{} changed while it was being read",
          quote(mapping_->file->path().string()));
}

Tensor copy_tensor(std::string_view bytes, DType dtype, const Dims& shape) {
  check_length(bytes.size(), dtype, shape);
  Tensor tensor = Tensor::copy_of(bytes.data(), dtype, shape);
  if (dtype == DType::boolean) {
    std::ranges::transform(bytes, tensor.data<bool>(), [](char byte) { return byte != 0; });
  }
  return tensor;
}

}  // namespace anybf16::io
