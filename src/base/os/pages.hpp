// Memory that comes straight from the system.
#pragma once

#include <cstddef>
#include <string_view>

namespace anybf16::os {

/// Zeroed, and on huge pages if it is large. Null if there is no room.
void* map_pages(std::size_t bytes);
void unmap_pages(void* start, std::size_t bytes);

/// Tells the system that the pages wholly inside `bytes`, of a mapped file, need not stay in
/// memory.
void release_pages(std::string_view bytes);

}  // namespace anybf16::os
