#include "graph/passes/shared_weights.hpp"

#include <cstring>

#include "core/mapped_buffer.hpp"

namespace anybf16::graph {
namespace {

bool have_same_layout(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.offset() == b.offset() && a.shape() == b.shape() &&
         a.strides() == b.strides();
}

}  // namespace

void SharedWeights::add(const Tensor& weights) {
  if (forms_.try_emplace(weights.buffer()).second) held_.push_back(weights);
}

Tensor SharedWeights::converted(const Tensor& weights, const std::string& form,
                                const std::function<Tensor(const Tensor&)>& convert) {
  if (!contains(weights)) return convert(weights);
  std::vector<Form>& forms = forms_[weights.buffer()];
  for (const Form& known : forms) {
    if (known.name == form && have_same_layout(known.view, weights)) return known.result;
  }
  Tensor result = convert(weights);
  forms.push_back({weights, form, result});
  if (const auto* mapped = dynamic_cast<const MappedBuffer*>(weights.buffer()))
    mapped->release_pages();
  return result;
}

Tensor SharedWeights::derived(const Tensor& result) {
  constexpr std::int64_t least_worth_sharing = 1024;  // Bytes.
  const auto [first, end] = result.span_in_buffer();
  if (contains(result) || end - first < least_worth_sharing) return result;
  for (auto [entry, last] = derived_by_size_.equal_range(result.size()); entry != last; ++entry) {
    const Tensor& known = entry->second;
    if (have_same_layout(known, result) &&
        std::memcmp(known.buffer()->host() + first, result.buffer()->host() + first, end - first) ==
            0)
      return known;
  }
  add(result);
  derived_by_size_.emplace(result.size(), result);
  return result;
}

}  // namespace anybf16::graph
