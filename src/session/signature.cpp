#include "session/signature.hpp"

#include <algorithm>

#include "base/check.hpp"
#include "core/containers.hpp"
#include "core/context.hpp"
#include "ops/devices.hpp"
#include "ops/elementwise.hpp"

namespace anybf16 {

bool TensorInfo::allows(const Dims& actual) const {
  const auto fits = [](const Extent& extent, std::int64_t length) {
    const auto* fixed = std::get_if<std::int64_t>(&extent);
    return fixed == nullptr || *fixed == length;
  };
  return !shape || std::ranges::equal(*shape, actual, fits);
}

std::string to_string(const TensorInfo& info) {
  if (info.is_optional)
    return "optional " + to_string(TensorInfo{info.name, info.dtype, info.shape, info.is_sequence});
  if (info.is_sequence)
    return "sequence of " + to_string(TensorInfo{info.name, info.dtype, info.shape});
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

Tensor checked_tensor(const TensorInfo& info, const Tensor& fed) {
  if (fed && info.allows(fed.shape())) {
    if (fed.dtype() == info.dtype) return fed;
    if (info.dtype == DType::bf16 && (fed.dtype() == DType::f32 || fed.dtype() == DType::f64)) {
      const ContextScope where_it_lies({.backend = &ops::backend_of(fed)});
      return ops::convert(fed, info.dtype);
    }
  }
  const bool channels_last =
      fed.rank() == 4 && !info.allows(fed.shape()) && info.allows(fed.move_axis(3, 1).shape());
  fail("input {}: expected {}, got {}{}", quote(info.name), to_string(info), fed,
       channels_last ? "; channels come first" : "");
}

Tensor checked(const TensorInfo& info, const Tensor& fed) {
  if (info.is_optional && is_empty_optional(fed)) return empty_optional(info.dtype);
  require(info.is_sequence ? is_sequence(fed) : !is_container(fed), "input {}: expected {}, got {}",
          quote(info.name), to_string(info), fed);
  if (!info.is_sequence) return checked_tensor(info, fed);
  // Exporters declare one shape for items that differ, and runtimes accept that.
  const TensorInfo any_shape{info.name, info.dtype, {}};
  std::vector<Tensor> items;
  for (const Tensor& item : items_of(fed)) items.push_back(checked_tensor(any_shape, item));
  return make_sequence(info.dtype, std::move(items));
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
    } else if (info.is_optional) {
      inputs.push_back(empty_optional(info.dtype));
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
