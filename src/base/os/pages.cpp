#include "base/os/pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace anybf16::os {

void* map_pages(std::size_t bytes) {
  constexpr std::size_t huge_page = 2 << 20;
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  if (bytes >= huge_page) madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

void unmap_pages(void* start, std::size_t bytes) { munmap(start, bytes); }

void release_pages(std::string_view bytes) {
  const std::size_t page = sysconf(_SC_PAGESIZE);
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(bytes.data()) % page;
  if (bytes.size() < lead + page) return;
  madvise(const_cast<char*>(bytes.data()) + lead, (bytes.size() - lead) / page * page,
          MADV_DONTNEED);
}

}  // namespace anybf16::os
