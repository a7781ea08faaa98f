#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "anybf16/tensor.hpp"
#include "core/host_memory.hpp"

namespace anybf16 {

/// A tensor's bytes in a mapped file. Weights that are packed as they load are never copied first.
class MappedBuffer final : public Buffer {
 public:
  /// `mapping` keeps `bytes` alive.
  MappedBuffer(std::string_view bytes, std::shared_ptr<const void> mapping);
  ~MappedBuffer() override { release_pages(); }

  /// Takes the bytes out of this process's memory. They come from the file again if they are read.
  void release_pages() const;

  /// Copies the bytes and lets go of the file. Every view of the buffer follows, so no other thread
  /// may be reading one.
  void detach();

 private:
  std::string_view bytes_;
  std::shared_ptr<const void> mapping_;
  std::optional<HostBuffer> copy_;
};

}  // namespace anybf16
