#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "anybf16/error.hpp"

namespace anybf16 {

#pragma GCC visibility push(default)

inline constexpr int max_rank = 12;

/// One integer per axis: a shape, strides or a list of axes. Held inline, so it never allocates.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values) : Dims(std::span(values)) {}
  explicit Dims(std::span<const std::int64_t> values) { append(values); }

  static Dims filled(int count, std::int64_t value) {
    Dims dims;
    for (int i = 0; i < count; ++i) dims.push_back(value);
    return dims;
  }

  /// first, first + 1, ..., end - 1.
  static Dims range(int first, int end) {
    Dims dims;
    for (int i = first; i < end; ++i) dims.push_back(i);
    return dims;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::int64_t* begin() { return values_.data(); }
  std::int64_t* end() { return begin() + size_; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return begin() + size_; }
  // Through spans, whose bounds a hardened standard library checks.
  std::int64_t& operator[](std::int64_t i) { return all()[i]; }
  std::int64_t operator[](std::int64_t i) const { return all()[i]; }
  std::int64_t& back() { return all().back(); }
  std::int64_t back() const { return all().back(); }

  bool contains(std::int64_t value) const { return std::find(begin(), end(), value) != end(); }
  Dims first(int count) const { return Dims(all().first(count)); }
  Dims from(int index) const { return Dims(all().subspan(index)); }

  void push_back(std::int64_t value) {
    if (size_ == max_rank) throw_too_many();
    begin()[size_++] = value;
  }

  void append(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }

  void insert(int index, std::int64_t value) {
    push_back(value);
    for (int i = size_ - 1; i > index; --i) std::swap(begin()[i], begin()[i - 1]);
  }

  void erase(int index) {
    for (int i = index + 1; i < size_; ++i) begin()[i - 1] = begin()[i];
    --size_;
  }

  friend Dims operator+(Dims a, const Dims& b) {
    a.append(b);
    return a;
  }

  friend bool operator==(const Dims& a, const Dims& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::span<std::int64_t> all() { return {begin(), end()}; }
  std::span<const std::int64_t> all() const { return {begin(), end()}; }

  [[noreturn]] static void throw_too_many() {
    throw Error("a tensor can have at most " + std::to_string(max_rank) + " axes");
  }

  std::array<std::int64_t, max_rank> values_{};
  int size_ = 0;
};

/// The number of elements in `shape`. Throws if an extent is negative or the count overflows.
std::int64_t element_count(const Dims& shape);

/// Like "[2,3]".
std::string to_string(const Dims& dims);

#pragma GCC visibility pop

}  // namespace anybf16
