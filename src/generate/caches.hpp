// What a language model carries from one step to the next.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "anybf16/session.hpp"
#include "ops/kv_cache.hpp"

namespace anybf16::generate {

bool is_cache(const TensorInfo& input);

/// The place of the output called `name`. Throws if there is none.
std::size_t output_position(const InferenceSession& session, std::string_view name);

/// The caches lie on the current device.
class Caches {
 public:
  /// Throws if a cache has no output, or no shape to start from.
  Caches(const InferenceSession& session, std::optional<std::int64_t> head_size);

  /// How many tokens the caches hold.
  std::int64_t length() const { return length_; }

  /// Runs a step of `count` tokens, with the caches added to `feeds`. If that throws, `truncate`
  /// must be called before the next step.
  std::vector<Tensor> run(const InferenceSession& session, Feeds feeds, std::int64_t count);

  /// Keeps at most the first `length` tokens. Keeps none unless every cache has grown in place,
  /// since a step overwrites or frees any other, and unless every window still has its keys.
  void truncate(std::int64_t length);

 private:
  struct Cache {
    TensorInfo input;
    std::size_t output;
    Dims first_shape;
    /// Whether it is keys or values, and the model has so far appended to it in place.
    bool grows_in_place;
    std::int64_t window;  ///< Zero for none.
    Tensor value = {};
    std::int64_t dropped = 0;  ///< The first tokens, which have left the window.

    /// The first token that a step after `length` tokens reads.
    std::int64_t first_needed(std::int64_t length) const;
  };

  std::vector<Cache> caches_;
  std::vector<ops::KvCache> in_place_;  ///< One for each cache.
  std::int64_t length_ = 0;
};

}  // namespace anybf16::generate
