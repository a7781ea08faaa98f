#include "anybf16/test_data.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "anybf16/array.hpp"
#include "anybf16/tensor_file.hpp"
#include "base/check.hpp"
#include "core/containers.hpp"
#include "ops/host.hpp"

namespace anybf16 {

namespace fs = std::filesystem;

fs::path numbered_file(const fs::path& folder, std::string_view kind, std::size_t i) {
  return folder / fmt::format("{}_{}.pb", kind, i);
}

Feeds load_inputs(const fs::path& folder, const std::vector<TensorInfo>& inputs) {
  Feeds feeds;
  if (folder.extension() == ".npz" && !fs::is_directory(folder)) {
    for (auto& [name, tensor] : load_archive(folder))
      feeds.emplace(std::move(name), std::move(tensor));
    return feeds;
  }
  require(fs::is_directory(folder), "{} is not a folder or an .npz file", quote(folder.string()));
  for (std::size_t i = 0; i < inputs.size() || fs::exists(numbered_file(folder, "input", i)); ++i) {
    const fs::path file = numbered_file(folder, "input", i);
    if (!fs::exists(file)) continue;
    auto [name, tensor] = load_tensor(file);
    if (i < inputs.size() && !std::ranges::contains(inputs, name, &TensorInfo::name))
      name = inputs[i].name;
    require(feeds.emplace(name, tensor).second, "{} gives input {} a second time",
            quote(file.string()), quote(name));
  }
  return feeds;
}

std::vector<std::string> match_float_types(Feeds& feeds, const std::vector<TensorInfo>& inputs) {
  const auto count_finite = [](const Tensor& x) { return ops::to_int(sum(isfinite(x))); };
  std::vector<std::string> notes;
  for (const TensorInfo& input : inputs) {
    const auto fed = feeds.find(input.name);
    if (fed == feeds.end() || is_container(fed->second) || !input.allows(fed->second.shape()))
      continue;
    const DType given = fed->second.dtype();
    if (!is_float(given) || !is_float(input.dtype) || given == input.dtype) continue;
    const Tensor converted = cast(fed->second, input.dtype);
    if (size_of(given) >= size_of(input.dtype)) {
      // A mask of the lowest f32 is meant to be as good as -inf, but f16 ends at ordinary numbers.
      require(input.dtype != DType::f16 || count_finite(converted) == count_finite(fed->second),
              "input {} has values that overflow {}", quote(input.name), input.dtype);
      notes.push_back(fmt::format("input {} is {}; rounding it once to {}", quote(input.name),
                                  given, input.dtype));
    }
    fed->second = converted;
  }
  return notes;
}

double relative_l2_error(const Tensor& actual, const Tensor& expected) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (is_container(actual) || is_container(expected)) {
    if (!is_sequence(actual) || !is_sequence(expected))
      return is_empty_optional(actual) && is_empty_optional(expected) ? 0 : infinity;
    double worst = items_of(actual).size() == items_of(expected).size() ? 0 : infinity;
    for (const auto& [a, b] : std::views::zip(items_of(actual), items_of(expected)))
      worst = std::max(worst, relative_l2_error(a, b));
    return worst;
  }
  if (actual.shape() != expected.shape()) return infinity;
  const Tensor got = contiguous(cast(actual, DType::f64));
  const Tensor want = contiguous(cast(expected, DType::f64));
  long double error = 0;
  long double norm = 0;
  for (std::int64_t i = 0; i < got.size(); ++i) {
    const long double a = got.data<double>()[i];
    const long double b = want.data<double>()[i];
    if (std::isfinite(a) && std::isfinite(b)) {
      error += (a - b) * (a - b);
      norm += b * b;
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      return infinity;
    }
  }
  return error == 0 ? 0 : static_cast<double>(std::sqrt(error / norm));
}

}  // namespace anybf16
