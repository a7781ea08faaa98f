#include "generate/fed_caches.hpp"

#include <algorithm>

#include "base/check.hpp"
#include "core/shapes.hpp"
#include "ops/devices.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"
#include "session/internals.hpp"

namespace anybf16::generate {
namespace {

/// Of keys and values, which are [batch, heads, tokens, head size].
constexpr int token_axis = 2;
constexpr int head_size_axis = 3;

bool has_token_axis(const TensorInfo& input) {
  return input.name.ends_with(".key") || input.name.ends_with(".value");
}

/// past_key_values.N.x and past.N.x become present.N.x, and past_x.N becomes present_x.N.
std::string present_name(std::string_view past) {
  const std::string_view prefix = past.starts_with("past_key_values.") ? "past_key_values" : "past";
  return fmt::format("present{}", past.substr(prefix.size()));
}

Dims first_shape(const TensorInfo& input, std::optional<std::int64_t> head_size) {
  if (!input.shape) fail("cache {} has no declared shape", quote(input.name));
  Dims shape;
  for (const Extent& extent : *input.shape) {
    const auto* fixed = std::get_if<std::int64_t>(&extent);
    if (fixed == nullptr && has_token_axis(input) && shape.size() == head_size_axis) {
      require(head_size.has_value(), "cache {} is {}, so the decoder must be given head_size",
              quote(input.name), to_string(input));
      require(*head_size >= 1, "head_size must be at least 1, not {}", *head_size);
      fixed = &*head_size;
    }
    const bool counts_tokens = has_token_axis(input) && shape.size() == token_axis;
    require(shape.empty() || counts_tokens == (fixed == nullptr),
            "cache {} is {}, but its axis {} must be {}", quote(input.name), to_string(input),
            shape.size(), counts_tokens ? "free" : "fixed");
    shape.push_back(fixed != nullptr ? *fixed : static_cast<std::int64_t>(!counts_tokens));
  }
  require(!has_token_axis(input) || shape.size() == 4, "cache {} is {}, but must have four axes",
          quote(input.name), to_string(input));
  return shape;
}

/// Half as much again as is needed, so that moves are rare.
std::int64_t capacity_for(std::int64_t length) { return round_up(length * 3 / 2, 64); }

/// A cache that holds `value`.
ops::KvCache with_space_for(const Tensor& value, std::int64_t more) {
  Dims shape = value.shape();
  shape[token_axis] = capacity_for(shape[token_axis] + more);
  ops::KvCache cache{ops::allocate(value.dtype(), shape), token_axis, value.shape(token_axis)};
  ops::copy_into(value, cache.contents());
  return cache;
}

}  // namespace

bool is_cache(const TensorInfo& input) {
  return input.name.starts_with("past_") || input.name.starts_with("past.");
}

std::size_t output_position(const InferenceSession& session, std::string_view name) {
  const std::vector<TensorInfo>& outputs = session.outputs();
  const auto found = std::ranges::find(outputs, name, &TensorInfo::name);
  require(found != outputs.end(), "the model has no output {}", quote(name));
  return found - outputs.begin();
}

FedCaches::FedCaches(const InferenceSession& session, std::optional<std::int64_t> head_size) {
  for (const TensorInfo& input : session.inputs()) {
    if (!is_cache(input)) continue;
    caches_.push_back({input, output_position(session, present_name(input.name)),
                       first_shape(input, head_size), has_token_axis(input)});
  }
  require(!caches_.empty(), "the model has no cache, such as an input \"past_key_values.0.key\"");
  in_place_.resize(caches_.size());
}

std::vector<Tensor> FedCaches::run(const InferenceSession& session, Feeds feeds,
                                   std::int64_t count) {
  is_in_step_ = true;
  for (std::size_t i = 0; i < caches_.size(); ++i) {
    Cache& cache = caches_[i];
    if (!cache.value) cache.value = ops::copy(ops::full(cache.first_shape, 0, cache.input.dtype));
    if (cache.grows_in_place && (!in_place_[i].storage || in_place_[i].spare() < count)) {
      in_place_[i] = with_space_for(cache.value, count);
      cache.value = in_place_[i].contents();
    }
    feeds.emplace(cache.input.name, std::move(cache.value));
  }
  std::vector<Tensor> outputs =
      SessionInternals::run(session, std::move(feeds), {.caches = in_place_, .reproducible = true});
  length_ += count;
  is_in_step_ = false;
  for (std::size_t i = 0; i < caches_.size(); ++i) {
    Cache& cache = caches_[i];
    cache.value = std::move(outputs[cache.output]);
    // This model makes its cache in some other way, so spare memory would only add a copy.
    if (cache.grows_in_place &&
        (!in_place_[i].holds(cache.value) || in_place_[i].length != length_)) {
      cache.grows_in_place = false;
      in_place_[i] = {};
    }
  }
  return outputs;
}

bool FedCaches::has_recurrent_state() const {
  return !std::ranges::all_of(caches_, has_token_axis, &Cache::input);
}

std::int64_t FedCaches::bytes_for(std::int64_t length) const {
  std::int64_t bytes = 0;
  for (const Cache& cache : caches_) {
    Dims shape = cache.first_shape;
    if (has_token_axis(cache.input)) shape[token_axis] = capacity_for(length);
    bytes += element_count(shape) * size_of(cache.input.dtype);
  }
  return bytes;
}

bool FedCaches::can_guess() const { return std::ranges::all_of(caches_, &Cache::grows_in_place); }

std::int64_t FedCaches::kept_of(std::int64_t length) const {
  return can_guess() || (length >= length_ && !is_in_step_) ? std::min(length, length_) : 0;
}

void FedCaches::truncate(std::int64_t length) {
  if (length >= length_ && !is_in_step_) return;
  length_ = kept_of(length);
  is_in_step_ = false;
  for (std::size_t i = 0; i < caches_.size(); ++i) {
    if (length_ > 0) {
      in_place_[i].length = length_;
      caches_[i].value = in_place_[i].contents();
    } else {
      in_place_[i] = {};
      caches_[i].value = {};
    }
  }
}

}  // namespace anybf16::generate
