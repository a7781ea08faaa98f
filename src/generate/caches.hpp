// What a language model carries from one step of a text to the next.
#pragma once

#include <cstdint>
#include <memory>

namespace anybf16::generate {

/// The most tokens that a step may guess, and so have to take back.
inline constexpr std::int64_t most_guesses = 15;

/// They lie on the model's device.
class Caches {
 public:
  virtual ~Caches() = default;

  /// How many tokens they hold.
  std::int64_t length() const { return length_; }

  /// How many they would hold after `truncate(length)`.
  virtual std::int64_t kept_of(std::int64_t length) const = 0;

  /// Keeps at most the first `length` tokens. It must be called after a step that throws.
  virtual void truncate(std::int64_t length) = 0;

  /// Whether guesses can be taken back with no token read again.
  virtual bool can_guess() const = 0;

  /// A copy with the same memory, until one of the two writes. Null if there can be none.
  virtual std::unique_ptr<Caches> share() const = 0;

 protected:
  std::int64_t length_ = 0;
};

}  // namespace anybf16::generate
