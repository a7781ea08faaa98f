#include "convert/rules.hpp"

#include <cmath>

namespace anybf16::conversion {
namespace {

constexpr Range nothing = {0, 0};

Range range_at(const Operands& in, std::size_t i) { return i < in.size() ? in[i].range : nothing; }

Range sum_of(Range a, Range b) { return {a.bound + b.bound, std::max(a.typical, b.typical)}; }

Range product_of(Range a, Range b) {
  return {a.bound == 0 || b.bound == 0 ? 0 : a.bound * b.bound, a.typical * b.typical};
}

Range like_first(const NodeProto&, const Operands& in) { return range_at(in, 0); }

/// Each element is one of an input.
Range chosen(const NodeProto&, const Operands& in) {
  Range result = {0, infinity};
  for (const Operand& x : in) {
    if (x.is_float && x.range.bound > 0)
      result = {std::max(result.bound, x.range.bound), std::min(result.typical, x.range.typical)};
  }
  return result.bound > 0 ? result : nothing;
}

Range summed(const NodeProto&, const Operands& in) {
  Range result = nothing;
  for (const Operand& x : in) result = sum_of(result, x.range);
  return result;
}

Range multiplied(const NodeProto&, const Operands& in) {
  return product_of(range_at(in, 0), range_at(in, 1));
}

Range divided(const NodeProto&, const Operands& in) {
  if (in.size() != 2 || !in[1].constant || in[1].constant.size() != 1 || in[1].range.bound == 0)
    return {};
  return product_of(in[0].range, {1 / in[1].range.bound, 1 / in[1].range.bound});
}

/// Like x near zero, and at most 1.
Range saturating(const NodeProto&, const Operands& in) {
  return {std::min(range_at(in, 0).bound, 1.0), std::min(range_at(in, 0).typical, 1.0) / 2};
}

Range sigmoid(const NodeProto&, const Operands& in) {
  return {1, 1 / (1 + std::exp(range_at(in, 0).bound))};
}

Range rectified(const NodeProto&, const Operands& in) {
  return {range_at(in, 0).bound, range_at(in, 0).typical / 4};
}

Range cosine(const NodeProto&, const Operands&) { return {1, 0.5}; }

/// A row adds up to 1, and few are longer than 2^12.
Range softmax(const NodeProto&, const Operands&) { return {1, 0x1p-12}; }

/// No element of a normalised row of n is beyond the square root of n.
Range normalized(const NodeProto& node, const Operands& in) {
  const AttributeProto* axis = find_attribute(node, "axis");
  const Tensor scale = in.size() > 1 ? in[1].constant : Tensor();
  // Only then does the scale tell the length of a row.
  if (!scale || scale.rank() != 1 || scale.size() < 2 || (axis != nullptr && axis->i() != -1))
    return {};
  // Beside epsilon, a tiny row stays tiny.
  const Range unit = {std::sqrt(static_cast<double>(scale.size())),
                      std::min(in[0].range.typical * 0x1p8, 1.0)};
  return sum_of(product_of(unit, in[1].range), range_at(in, 2));
}

/// Input 0 times the constant input 1, summed over `axes` of that, plus input 2.
Range contracted(const Operands& in, const Dims& axes) {
  double terms = 1;
  for (const std::int64_t axis : axes) terms *= static_cast<double>(in[1].constant.shape(axis));
  const Range gain = {greatest_l1_norm(in[1].constant, axes),
                      in[1].range.typical * std::sqrt(terms)};
  return sum_of(product_of(in[0].range, gain), range_at(in, 2));
}

bool has_weights(const Operands& in) {
  return in.size() > 1 && in[0].range.bound < infinity && in[1].constant &&
         in[1].constant.rank() >= 2;
}

Range matrix_product(const NodeProto& node, const Operands& in) {
  for (const char* factor : {"alpha", "beta"}) {
    const AttributeProto* attribute = find_attribute(node, factor);
    if (attribute != nullptr && attribute->f() != 1) return {};
  }
  return has_weights(in) ? contracted(in, {integer_attribute(node, "transB") != 0 ? -1 : -2})
                         : Range();
}

Range convolved(const NodeProto&, const Operands& in) {
  return has_weights(in) ? contracted(in, Dims::range(1, in[1].constant.rank())) : Range();
}

Range attended(const NodeProto&, const Operands& in) {
  const Range values = range_at(in, 2);
  return {std::max(values.bound, range_at(in, 5).bound), values.typical / 16};
}

using enum Rule::Trait;
constexpr unsigned plain = narrows | transparent;
constexpr unsigned costly = narrows | heavy;

// Sums over many elements, powers and exponentials are left out: what happens inside them, or on
// other inputs, is too far from what their results show.
constexpr Rule rules[] = {
    {"Abs", plain, like_first},
    {"Add", plain, summed},
    {"Attention", costly | attends, attended},
    {"BatchNormalization", narrows, nullptr, 1 << 4},
    {"Cast", transparent, like_first},
    {"CastLike", transparent, like_first},
    {"Ceil", 0, nullptr, 1},
    {"Clip", plain, chosen},
    {"Concat", plain, chosen},
    {"Conv", costly, convolved},
    {"ConvTranspose", costly},
    {"Cos", narrows, cosine},
    {"DepthToSpace", plain, like_first},
    {"Div", plain, divided, 1 << 1},
    {"Einsum", costly},
    {"Equal", 0, nullptr, 3},
    {"Erf", narrows, saturating},
    {"Expand", plain, like_first},
    {"Flatten", plain, like_first},
    {"Floor", 0, nullptr, 1},
    {"Gather", plain, like_first},
    {"GatherElements", plain, like_first},
    {"GatherND", plain, like_first},
    {"Gelu", narrows, rectified},
    {"Gemm", costly, matrix_product},
    {"Greater", 0, nullptr, 3},
    {"GreaterOrEqual", 0, nullptr, 3},
    {"HardSigmoid", narrows},
    {"HardSwish", narrows, rectified},
    {"Identity", plain, like_first},
    {"LayerNormalization", narrows, normalized},
    {"LeakyRelu", plain},
    {"Less", 0, nullptr, 3},
    {"LessOrEqual", 0, nullptr, 3},
    {"Log", 0, nullptr, 1},
    {"LpNormalization", 0, nullptr, 1},
    {"MatMul", costly, matrix_product},
    {"Max", plain, chosen},
    {"MaxPool", plain, like_first},
    {"Min", plain, chosen},
    {"Mod", 0, nullptr, 1 << 1},
    {"Mul", plain, multiplied},
    {"Neg", plain, like_first},
    {"NonZero", 0, nullptr, 1},
    {"Pad", plain, chosen},
    {"Pow", 0, nullptr, 1},
    {"PRelu", plain},
    {"Reciprocal", 0, nullptr, 1},
    {"ReduceMax", plain, like_first},
    {"ReduceMean", transparent, rectified},
    {"ReduceMin", plain, like_first},
    {"ReduceSum", transparent},
    {"Relu", plain, rectified},
    {"Reshape", plain, like_first},
    {"Resize", plain},
    {"RMSNormalization", narrows, normalized},
    {"RotaryEmbedding", narrows},
    {"ScatterND", transparent},
    {"Sigmoid", narrows, sigmoid},
    {"Sign", 0, nullptr, 1},
    {"SimplifiedLayerNormalization", narrows, normalized},
    {"Sin", narrows, saturating},
    {"Slice", plain, like_first},
    {"Softmax", narrows, softmax},
    {"SpaceToDepth", plain, like_first},
    {"Split", plain, like_first},
    {"Sqrt", 0, nullptr, 1},
    {"Squeeze", plain, like_first},
    {"Sub", plain, summed},
    {"Sum", plain, summed},
    {"Tanh", narrows, saturating},
    {"Tile", plain, like_first},
    {"Transpose", plain, like_first},
    {"Trilu", plain, like_first},
    {"Unsqueeze", plain, like_first},
    {"Where", plain, chosen},
    {"com.microsoft.MatMulNBits", costly},
    {"com.microsoft.RotaryEmbedding", narrows},
    {"com.microsoft.SkipSimplifiedLayerNormalization", narrows},
};

}  // namespace

const Rule& rule_for(const NodeProto& node) {
  static constexpr Rule unlisted;
  const auto* found = std::ranges::find(rules, full_name(node), &Rule::op);
  return found != std::end(rules) ? *found : unlisted;
}

}  // namespace anybf16::conversion
