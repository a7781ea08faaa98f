#include "definition.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "anybf16/error.hpp"

namespace anybf16::verify {
namespace {

const std::vector<Definition>& definitions() {
  static const auto all = [] {
    std::vector<Definition> list;
    for (const auto& family : {unary_definitions(), binary_definitions(), cast_definitions()}) {
      list.append_range(family);
    }
    return list;
  }();
  return all;
}

}  // namespace

void Definition::tabulate(const Operands& input, Table& table, std::size_t index) const {
  for (std::size_t i = 0; i < table.operands.size(); ++i) table.operands[i].set(index, input[i]);
  table.expected.set(index, reference(input));
  if (alternative) table.alternative.set(index, alternative(input));
}

const Definition& definition_named(std::string_view name) {
  std::vector<std::string_view> functions;
  for (const Definition& definition : definitions()) {
    if (definition.check.name == name) return definition;
    if (definition.check.function != "cast") functions.push_back(definition.check.name);
  }
  throw Error(fmt::format(
      "verify: no check is named \"{}\"; choose one of {}, or a cast from or to bfloat16 such as "
      "cast_float32_to_bfloat16 or cast_bfloat16_to_int32_nearest_even",
      name, fmt::join(functions, ", ")));
}

std::span<const Check> checks() {
  static const auto all = [] {
    std::vector<Check> list(definitions().size());
    std::ranges::transform(definitions(), list.begin(), &Definition::check);
    return list;
  }();
  return all;
}

const Check& check_named(std::string_view name) { return definition_named(name).check; }

}  // namespace anybf16::verify
