// What the two files of the driver share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "card.hpp"
#include "grid.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
struct CUfunc_st {
  const stand_in::Card* card;
  std::string name;
  const stand_in::Kernel* kernel;
};

struct CUstream_st {
  const stand_in::Card* card;
  /// While it captures a graph.
  std::optional<std::vector<stand_in::Grid>> captured = {};
};
// NOLINTEND(readability-identifier-naming)

namespace stand_in {

/// Whether cuInit has succeeded.
bool is_started();

template <class Call>
CUresult in_context(const Call& call) {
  const std::lock_guard lock(driver_mutex());
  if (!is_started()) return CUDA_ERROR_NOT_INITIALIZED;
  Card* card = current_card();
  if (card == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return card->error() != CUDA_SUCCESS ? card->error() : call(*card);
}

/// For a call that cannot be captured.
template <class Call>
CUresult on_stream(CUstream stream, const Call& call) {
  return in_context([&](Card& card) {
    if (!card.works_on(stream)) return CUDA_ERROR_INVALID_HANDLE;
    return stream->captured ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : call(card);
  });
}

}  // namespace stand_in
