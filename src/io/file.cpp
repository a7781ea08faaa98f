#include "io/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "core/check.hpp"
#include "core/mapped_buffer.hpp"
#include "core/write_file.hpp"

namespace anybf16::io {
namespace {

void check_length(std::uint64_t length, DType dtype, const Dims& shape) {
  const std::int64_t needed = element_count(shape) * size_of(dtype);
  require(std::cmp_equal(length, needed), "{}{} needs {} bytes of data, but has {}", dtype, shape,
          needed, length);
}

}  // namespace

struct Contents::Mapping {
  std::filesystem::path path;
  struct stat status;
  std::vector<std::weak_ptr<MappedBuffer>> views;

  /// A file that has been renamed or replaced by another is still whole.
  bool was_overwritten() const {
    struct stat now{};
    return stat(path.c_str(), &now) == 0 && now.st_dev == status.st_dev &&
           now.st_ino == status.st_ino &&
           (now.st_size != status.st_size || now.st_mtim.tv_sec != status.st_mtim.tv_sec ||
            now.st_mtim.tv_nsec != status.st_mtim.tv_nsec);
  }
};

Contents Contents::map(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("cannot open the file: {}", last_error());
  const std::unique_ptr<const int, void (*)(const int*)> closer(&descriptor,
                                                                [](const int* d) { close(*d); });
  struct stat status{};
  require(fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode), "this is not a regular file");
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return hold({});

  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) fail("cannot map the file: {}", last_error());
  Contents contents;
  contents.owner_ = std::shared_ptr<void>(address, [size](void* start) { munmap(start, size); });
  contents.bytes_ = {static_cast<const char*>(address), size};
  contents.mapping_ = std::make_shared<Mapping>(path, status);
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
  require(!mapping_->was_overwritten(), "{} changed while it was being read",
          quote(mapping_->path.string()));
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
