#include "core/mapped_buffer.hpp"

#include <cstring>
#include <utility>

#include "base/os/pages.hpp"

namespace anybf16 {

MappedBuffer::MappedBuffer(std::string_view bytes, std::shared_ptr<const void> mapping)
    : bytes_(bytes), mapping_(std::move(mapping)) {
  host_ = reinterpret_cast<std::byte*>(const_cast<char*>(bytes.data()));
}

void MappedBuffer::release_pages() const { os::release_pages(bytes_); }

void MappedBuffer::detach() {
  std::byte* copy = copy_.emplace(std::ssize(bytes_)).host();
  // A piece at a time, so that a large tensor is never in memory twice.
  constexpr std::size_t piece_bytes = 4 << 20;
  for (std::size_t start = 0; start < bytes_.size(); start += piece_bytes) {
    const std::string_view piece = bytes_.substr(start, piece_bytes);
    std::memcpy(copy + start, piece.data(), piece.size());
    os::release_pages(piece);
  }
  host_ = copy;
  bytes_ = {};
  mapping_.reset();
}

}  // namespace anybf16
