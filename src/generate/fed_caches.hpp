// The caches of an ONNX export, which are inputs and outputs of its graph.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "anybf16/session.hpp"
#include "generate/caches.hpp"
#include "ops/kv_cache.hpp"

namespace anybf16::generate {

bool is_cache(const TensorInfo& input);

/// The place of the output called `name`. Throws if there is none.
std::size_t output_position(const InferenceSession& session, std::string_view name);

class FedCaches final : public Caches {
 public:
  /// Throws if a cache has no output, or no shape to start from.
  FedCaches(const InferenceSession& session, std::optional<std::int64_t> head_size);

  /// Runs a step of `count` tokens, with the caches added to `feeds`.
  std::vector<Tensor> run(const InferenceSession& session, Feeds feeds, std::int64_t count);

  /// Whether there are caches other than keys and values.
  bool has_recurrent_state() const;

  /// The most memory that they take for a text of `length`.
  std::int64_t bytes_for(std::int64_t length) const;

  /// None, unless every cache has grown in place: a step overwrites or frees any other.
  std::int64_t kept_of(std::int64_t length) const override;
  void truncate(std::int64_t length) override;
  bool can_guess() const override;
  std::unique_ptr<Caches> share() const override { return nullptr; }

 private:
  struct Cache {
    TensorInfo input;
    std::size_t output;
    Dims first_shape;
    /// Whether it is keys or values, and the model has so far appended to it in place.
    bool grows_in_place;
    Tensor value = {};
  };

  std::vector<Cache> caches_;
  std::vector<ops::KvCache> in_place_;  ///< One for each cache.
  bool is_in_step_ = false;
};

}  // namespace anybf16::generate
