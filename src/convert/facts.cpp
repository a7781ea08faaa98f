#include "convert/facts.hpp"

#include <cmath>

#include "base/check.hpp"
#include "convert/flow.hpp"

namespace anybf16::conversion {
namespace {

/// How far from the calibration data, either way, real inputs may take an activation.
constexpr double headroom = 16;
/// At this size, f16's subnormals are as coarse as bf16.
constexpr double coarse = 0x1p-16;

class FactFinder {
 public:
  FactFinder(const GraphProto& graph, const std::vector<const NodeProto*>& nodes,
             const Values& values, io::ProtoFile& file, const Measurements& measurements,
             Caution caution)
      : file_(file), measurements_(measurements), caution_(caution) {
    for (const auto& input : graph.input()) inputs_.insert(input.name());
    for (const auto& [name, value] : values)
      with_context([&] { return "tensor " + quote(name); }, [&] { start(name, value); });
    for (const NodeProto* node : nodes) derive_outputs(*node);
    follow_extremes(nodes);
    for (auto& [name, known] : facts) {
      if (values.at(name).type != TensorProto::BFLOAT16) continue;
      known.misfit = known.operand.constant ? constant_misfit(name, known.operand)
                                            : activation_misfit(name, known.operand.range);
    }
  }

  FactsByName facts;

 private:
  void start(const std::string& name, const Value& value) {
    using T = TensorProto;
    Operand& operand = facts[name].operand;
    operand.is_float = is_float_type(value.type);
    if (name.empty()) operand.range = {0, 0};
    if (value.type == T::BOOL) operand.range = {1, 0.25};
    if (value.type == T::INT8 || value.type == T::UINT8) operand.range = {255, 1};
    const bool is_wide_integer = value.type == T::INT32 || value.type == T::INT64;
    if (value.constant != nullptr && (operand.is_float || is_wide_integer)) {
      operand.constant = file_.tensor(*value.constant);
      const Magnitude magnitude = magnitude_of(operand.constant);
      operand.range = {magnitude.peak, magnitude.rms};
    }
    refine(name);
  }

  void refine(const std::string& name) {
    Facts& known = facts[name];
    Range& range = known.operand.range;
    known.peak = range.bound;
    const auto seen = measurements_.find(name);
    if (seen == measurements_.end() || known.operand.constant) return;
    known.peak = seen->second.peak;
    range = {std::min(range.bound, known.peak * headroom), seen->second.rms};
  }

  /// The number or tensor that a Constant or ConstantOfShape has in its attribute.
  std::optional<Range> stated_range(const NodeProto& node) const {
    if (!full_name(node).starts_with("Constant")) return std::nullopt;
    if (node.attribute().empty()) return Range{0, 0};
    const AttributeProto& value = node.attribute(0);
    const double peak = stated_peak(node, file_);
    const bool is_one_number = value.has_t() || value.has_f();
    return peak > 0 ? std::optional(Range{peak, is_one_number ? peak : 0}) : std::nullopt;
  }

  void derive_outputs(const NodeProto& node) {
    const Rule& rule = rule_for(node);
    Operands operands;
    for (const std::string& input : node.input()) {
      operands.push_back(facts[input].operand);
      // The caller may replace the default of an input.
      if (operands.back().constant && inputs_.contains(input))
        operands.back() = {{}, {}, operands.back().is_float};
    }
    for (int i = 0; i < node.output_size(); ++i) {
      Operand& output = facts[node.output(i)].operand;
      if (node.output(i).empty() || output.constant) continue;
      if (const auto stated = stated_range(node)) {
        output.range = *stated;
        stated_.insert(node.output(i));
      } else if (output.is_float && rule.range != nullptr &&
                 (i == 0 || rule.has(Rule::transparent))) {
        output.range = rule.range(node, operands);
        output.range.bound *= 1 + 0x1p-7;  // The node's own rounding.
      }
      refine(node.output(i));
    }
  }

  /// The tiny squares of a norm matter, but the tiny elements that they come from do not.
  bool is_square(const NodeProto& node) const {
    if (node.input_size() != 2) return false;
    if (full_name(node) == "Mul") return node.input(0) == node.input(1);
    const Operand& power = facts.at(node.input(1)).operand;
    return full_name(node) == "Pow" && power.constant && power.constant.size() == 1 &&
           power.range.bound >= 2;
  }

  /// Connects the values whose elements the node hands on. Integers count only where they are cast.
  void connect(const NodeProto& node, Flow& flow) const {
    std::vector<std::string> from;
    std::vector<std::string> to(node.output().begin(), node.output().end());
    bool hands_on = rule_for(node).has(Rule::transparent);
    const auto add_source = [&](const std::string& name) {
      if (facts.at(name).operand.is_float || (node.op_type().starts_with("Cast") && from.empty()))
        from.push_back(name);
    };
    std::ranges::for_each(node.input(), add_source);
    if (node.op_type() == "CastLike" && !from.empty()) from.resize(1);
    for_each_subgraph(node, [&](const GraphProto& graph) {
      hands_on = true;
      for (const auto& input : graph.input()) to.push_back(input.name());
      for (const auto& output : graph.output()) add_source(output.name());
    });
    if (hands_on) flow.connect(from, to);
  }

  void follow_extremes(const std::vector<const NodeProto*>& nodes) {
    Flow flow;
    Names probabilities;
    for (const NodeProto* node : nodes) {
      if (node->op_type() == "Softmax" || node->op_type() == "Sigmoid")
        probabilities.insert(node->output().begin(), node->output().end());
      if (is_square(*node)) continue;
      connect(*node, flow);
      const bool to_bool =
          node->op_type() == "Cast" && integer_attribute(*node, "to") == TensorProto::BOOL;
      for (int i = 0; i < std::min(node->input_size(), 8); ++i) {
        if (to_bool || (rule_for(*node).delicate_inputs >> i & 1) != 0)
          delicate_.insert(node->input(i));
      }
    }
    for (const auto& [name, known] : facts) {
      const bool is_certain =
          known.operand.constant || stated_.contains(name) || measurements_.contains(name);
      if (is_certain && known.peak > largest_f16) huge_.insert(name);
    }
    huge_ = flow.after(huge_);

    // A mixture of probabilities can be as tiny as one of them.
    probabilities = flow.after(probabilities);
    for (const NodeProto* node : nodes) {
      for (const std::string& input : node->input()) {
        if (rule_for(*node).has(Rule::heavy) && probabilities.contains(input))
          flow.connect({input}, {node->output().begin(), node->output().end()});
      }
    }
    delicate_ = flow.before(delicate_);
  }

  std::string_view constant_misfit(const std::string& name, const Operand& x) const {
    if (x.range.bound > largest_f16) return "the constant overflows f16";
    const Magnitude error = f16_error_of(x.constant);
    if (error.peak == 0) return {};
    if (error.rms >= x.range.typical * 0x1p-11) return "the constant is too small for f16";
    if (delicate_.contains(name)) return needs_tiny_values;
    // Only a run can show that nothing scales such a row up again.
    if (measurements_.empty() && least_slice_peak(x.constant) < coarse)
      return "a row or column of the constant is too small for f16";
    return caution_ == Caution::exact ? "f16 does not hold the constant exactly" : "";
  }

  std::string_view activation_misfit(const std::string& name, const Range& range) const {
    const bool measured = measurements_.contains(name);
    const bool overflows = !(range.bound <= largest_f16);
    if (overflows && measured) return "its measured values are too large, with headroom";
    if (huge_.contains(name)) return "it may hold a value that overflows f16, as masks do";
    if (delicate_.contains(name)) return needs_tiny_values;
    if (!overflows && (range.typical >= coarse * headroom || range.bound == 0)) return {};
    return measured ? "its measured values are too small, with headroom" : unknown_range;
  }

  static constexpr std::string_view needs_tiny_values =
      "a divisor, root, logarithm or comparison needs its tiny values";

  io::ProtoFile& file_;
  const Measurements& measurements_;
  const Caution caution_;
  Names inputs_;
  Names stated_;
  Names huge_;
  Names delicate_;
};

}  // namespace

FactsByName find_facts(const GraphProto& graph, const std::vector<const NodeProto*>& nodes,
                       const Values& values, io::ProtoFile& file, const Measurements& measurements,
                       Caution caution) {
  return std::move(FactFinder(graph, nodes, values, file, measurements, caution).facts);
}

}  // namespace anybf16::conversion
