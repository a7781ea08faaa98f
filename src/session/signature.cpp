#include "session/signature.hpp"

#include <algorithm>

#include "base/check.hpp"

namespace anybf16 {

bool TensorInfo::allows(const Dims& actual) const {
  const auto fits = [](const Extent& extent, std::int64_t length) {
    const auto* fixed = std::get_if<std::int64_t>(&extent);
    return fixed == nullptr || *fixed == length;
  };
  return !shape || std::ranges::equal(*shape, actual, fits);
}

std::string to_string(const TensorInfo& info) {
  if (!info.shape) return std::string(name_of(info.dtype));
  std::vector<std::string> extents;
  for (const Extent& extent : *info.shape) {
    if (const auto* fixed = std::get_if<std::int64_t>(&extent)) {
      extents.push_back(std::to_string(*fixed));
    } else {
      const std::string& name = std::get<std::string>(extent);
      extents.push_back(name.empty() ? "?" : printable(name));
    }
  }
  return fmt::format("{}[{}]", info.dtype, fmt::join(extents, ","));
}

namespace {

Tensor checked(const TensorInfo& info, const Tensor& fed) {
  if (fed && fed.dtype() == info.dtype && info.allows(fed.shape())) return fed;
  const bool channels_last =
      fed.rank() == 4 && !info.allows(fed.shape()) && info.allows(fed.move_axis(3, 1).shape());
  fail("input {}: expected {}, got {}{}", quote(info.name), to_string(info), fed,
       channels_last ? "; channels come first" : "");
}

std::string names_of(const std::vector<TensorInfo>& inputs) {
  std::vector<std::string> names;
  names.reserve(inputs.size());
  for (const TensorInfo& input : inputs) names.push_back(quote(input.name));
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

std::vector<Tensor> Signature::bind(const Feeds& feeds) const {
  std::vector<Tensor> inputs;
  inputs.reserve(required.size() + optional.size());
  std::vector<TensorInfo> missing;
  std::size_t used = 0;
  for (std::size_t i = 0; i < required.size() + optional.size(); ++i) {
    const bool has_default = i >= required.size();
    const TensorInfo& info = has_default ? optional[i - required.size()] : required[i];
    if (const auto fed = feeds.find(info.name); fed != feeds.end()) {
      inputs.push_back(checked(info, fed->second));
      ++used;
    } else if (has_default) {
      inputs.push_back(defaults[i - required.size()]);
    } else {
      missing.push_back(info);
    }
  }
  if (used < feeds.size()) {
    for (const auto& [name, tensor] : feeds) {
      require(std::ranges::contains(required, name, &TensorInfo::name) ||
                  std::ranges::contains(optional, name, &TensorInfo::name),
              "the model has no input {}; its inputs are: {}", quote(name), names_of(required));
    }
  }
  if (missing.size() == 1) {
    fail("input {} is missing: expected {}", quote(missing[0].name), to_string(missing[0]));
  }
  if (!missing.empty()) fail("these inputs are missing: {}", names_of(missing));
  return inputs;
}

}  // namespace anybf16
