#include "io/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "core/check.hpp"
#include "core/write_file.hpp"

namespace anybf16::io {
namespace {

/// Tells the system that the pages wholly inside `bytes` need not stay in memory.
void release_pages(std::string_view bytes) {
  const std::size_t page = sysconf(_SC_PAGESIZE);
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(bytes.data()) % page;
  if (bytes.size() < lead + page) return;
  madvise(const_cast<char*>(bytes.data()) + lead, (bytes.size() - lead) / page * page,
          MADV_DONTNEED);
}

void check_length(std::uint64_t length, DType dtype, const Dims& shape) {
  const std::int64_t needed = element_count(shape) * size_of(dtype);
  require(std::cmp_equal(length, needed), "{}{} needs {} bytes of data, but has {}", dtype, shape,
          needed, length);
}

}  // namespace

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
  contents.mapped_ = true;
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
  if (!mapped_) return copy_tensor(data, dtype, shape);

  const std::shared_ptr<const void> pages(
      owner_.get(), [data, file = owner_](const void*) { release_pages(data); });
  if (offset % size_of(dtype) != 0 || dtype == DType::boolean)
    return copy_tensor(data, dtype, shape);
  return Tensor::borrow(data.data(), dtype, shape, {}, pages);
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
