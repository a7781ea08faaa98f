// Memory in which a cache grows, so that joining more to it does not copy what it holds.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "anybf16/tensor.hpp"

namespace anybf16::ops {

/// Only what lies past `used` is ever written, so no view of the contents can see a change.
struct Room {
  Tensor storage;
  int axis = 0;
  std::int64_t used = 0;

  Tensor contents() const { return storage.slice(axis, 0, used); }
  std::int64_t spare() const { return storage.shape(axis) - used; }

  /// Whether `x` is the same view as `contents()`.
  bool holds(const Tensor& x) const {
    if (x.buffer() != storage.buffer()) return false;
    const Tensor all = contents();
    return x.dtype() == all.dtype() && x.offset() == all.offset() && x.shape() == all.shape() &&
           x.strides() == all.strides();
  }
};

/// While it lives, this thread's `concat` appends in place to the contents of these rooms.
class RoomScope {
 public:
  explicit RoomScope(std::span<Room> rooms) : previous_(std::exchange(open(), rooms)) {}
  ~RoomScope() { open() = previous_; }
  RoomScope(const RoomScope&) = delete;
  RoomScope& operator=(const RoomScope&) = delete;

  /// The open room that holds `x` and can take `more` along `axis`, or null.
  static Room* find(const Tensor& x, int axis, std::int64_t more) {
    for (Room& room : open()) {
      if (room.holds(x) && room.axis == axis && room.spare() >= more) return &room;
    }
    return nullptr;
  }

 private:
  static std::span<Room>& open() {
    thread_local std::span<Room> rooms;
    return rooms;
  }

  std::span<Room> previous_;
};

}  // namespace anybf16::ops
