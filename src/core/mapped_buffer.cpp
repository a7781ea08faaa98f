#include "core/mapped_buffer.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <utility>

namespace anybf16 {
namespace {

/// Tells the system that the pages wholly inside `bytes` need not stay in memory.
void release(std::string_view bytes) {
  const std::size_t page = sysconf(_SC_PAGESIZE);
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(bytes.data()) % page;
  if (bytes.size() < lead + page) return;
  madvise(const_cast<char*>(bytes.data()) + lead, (bytes.size() - lead) / page * page,
          MADV_DONTNEED);
}

}  // namespace

MappedBuffer::MappedBuffer(std::string_view bytes, std::shared_ptr<const void> mapping)
    : bytes_(bytes), mapping_(std::move(mapping)) {
  host_ = reinterpret_cast<std::byte*>(const_cast<char*>(bytes.data()));
}

void MappedBuffer::release_pages() const { release(bytes_); }

void MappedBuffer::detach() {
  std::byte* copy = copy_.emplace(std::ssize(bytes_)).host();
  // A piece at a time, so that a large tensor is never in memory twice.
  constexpr std::size_t piece_bytes = 4 << 20;
  for (std::size_t start = 0; start < bytes_.size(); start += piece_bytes) {
    const std::string_view piece = bytes_.substr(start, piece_bytes);
    std::memcpy(copy + start, piece.data(), piece.size());
    release(piece);
  }
  host_ = copy;
  bytes_ = {};
  mapping_.reset();
}

}  // namespace anybf16
