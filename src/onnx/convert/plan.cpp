// Decides what becomes f16. A node runs in f16 only if all its bf16 inputs and outputs fit.
#include <cmath>
#include <numeric>

#include "core/check.hpp"
#include "onnx/convert/rules.hpp"
#include "onnx/convert/steps.hpp"

namespace anybf16::conversion {
namespace {

constexpr double largest_f16 = 65504;
/// How far from the calibration data, either way, real inputs may take an activation.
constexpr double headroom = 16;
/// At this size, f16's subnormals are as coarse as bf16.
constexpr double least_typical = 0x1p-16 * headroom;
/// A smaller constant saves less in f16 than a cast back to f32 takes.
constexpr std::int64_t least_worth_a_cast = 64;

namespace reason {
constexpr std::string_view overflows = "the constant overflows f16";
constexpr std::string_view vanishes = "the constant is too small for f16";
constexpr std::string_view inexact = "f16 does not hold the constant exactly";
constexpr std::string_view huge = "it may hold a constant that overflows f16, as masks do";
constexpr std::string_view delicate =
    "a divisor, root, logarithm or comparison needs its tiny values";
constexpr std::string_view too_large = "its measured values are too large, with headroom";
constexpr std::string_view too_small = "its measured values are too small, with headroom";
constexpr std::string_view unknown = "its range is neither proved nor measured";
constexpr std::string_view scores = "its attention scores may overflow f16";
constexpr std::string_view operation = "its operator is not known to be safe in f16";
constexpr std::string_view operand = "another input or output of its node stays in f32";
constexpr std::string_view casts = "casts around its node would cost more than f16 saves";
}  // namespace reason

struct Facts {
  Operand operand;
  double peak = infinity;  ///< The bound, without headroom.
  bool huge = false;
  bool delicate = false;
  std::string_view misfit = {};  ///< Why it must stay in f32. Empty if it fits.
};

class Planner {
 public:
  Planner(const ModelProto& model, io::ProtoFile& file, const Measurements& measurements,
          Caution caution)
      : graph_(model.graph()),
        values_(find_values(model)),
        measurements_(measurements),
        caution_(caution) {
    list_nodes(graph_, nodes_);
    for (const auto& input : graph_.input()) inputs_.insert(input.name());
    for (const auto& [name, value] : values_) facts_[name] = first_facts(name, value, file);
    for (const NodeProto* node : nodes_ | std::views::reverse) mark_delicate_inputs(*node);
    for (const NodeProto* node : nodes_) derive_outputs(*node);
    for (auto& [name, facts] : facts_) {
      if (is_bf16(name)) facts.misfit = misfit(name, facts);
    }
  }

  Plan plan() {
    plan_.narrow_interface =
        std::ranges::all_of(interface(), [&](const auto& name) { return fits(name); });
    std::vector<std::string_view> reasons;
    reasons.reserve(nodes_.size());
    for (const NodeProto* node : nodes_) reasons.push_back(reason_against(*node));
    drop_islands(reasons);

    Names read_as_f16;
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (reasons[i].empty())
        read_as_f16.insert(nodes_[i]->input().begin(), nodes_[i]->input().end());
    }
    for (const auto& input : graph_.input()) {
      if (is_activation(input.name()) && !fits(input.name())) keep(input.name(), {});
    }
    std::vector<std::string> constants;
    for (const auto& [name, value] : values_) {
      if (is_bf16(name) && value.constant != nullptr) constants.push_back(name);
      if (is_f32_that_halves_exactly(name)) plan_.narrow.insert(name);
    }
    std::ranges::sort(constants);
    for (const std::string& name : constants) {
      if (!fits(name)) {
        keep(name, {});
      } else if (read_as_f16.contains(name) ||
                 facts_[name].operand.constant.size() >= least_worth_a_cast) {
        plan_.narrow.insert(name);
      }
    }
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      for (const std::string& output : nodes_[i]->output()) {
        if (!is_activation(output)) continue;
        if (reasons[i].empty()) {
          plan_.narrow.insert(output);
        } else if (!fits(output) || !full_name(*nodes_[i]).starts_with("Cast")) {
          keep(output, reasons[i]);
        }
      }
    }
    return std::move(plan_);
  }

 private:
  bool is_bf16(const std::string& name) const {
    return values_.at(name).type == TensorProto::BFLOAT16;
  }
  bool is_activation(const std::string& name) const {
    return is_bf16(name) && values_.at(name).constant == nullptr;
  }
  bool fits(const std::string& name) const { return facts_.at(name).misfit.empty(); }

  /// Exporters fold masks, identities and zeros into large f32 constants.
  bool is_f32_that_halves_exactly(const std::string& name) const {
    const Facts& facts = facts_.at(name);
    const Tensor& x = facts.operand.constant;
    return x && x.dtype() == DType::f32 && x.size() >= least_worth_a_cast && !facts.huge &&
           !inputs_.contains(name) && f16_error_of(x).peak == 0;
  }

  std::vector<std::string> interface() const {
    std::vector<std::string> names;
    for (const auto& input : graph_.input()) {
      if (is_activation(input.name())) names.push_back(input.name());
    }
    for (const auto& output : graph_.output()) {
      if (is_bf16(output.name())) names.push_back(output.name());
    }
    return names;
  }

  void keep(const std::string& name, std::string_view otherwise) {
    const std::string_view why = fits(name) ? otherwise : facts_[name].misfit;
    plan_.needs_calibration |= why == reason::unknown;
    plan_.kept.push_back({name, std::string(why)});
  }

  Facts first_facts(const std::string& name, const Value& value, io::ProtoFile& file) const {
    using T = TensorProto;
    Facts facts;
    Range& range = facts.operand.range;
    facts.operand.is_float = value.type == T::BFLOAT16 || value.type == T::FLOAT ||
                             value.type == T::FLOAT16 || value.type == T::DOUBLE;
    if (name.empty()) range = {0, 0};
    if (value.type == T::BOOL) range = {1, 0.25};
    if (value.type == T::INT8 || value.type == T::UINT8) range = {255, 1};
    if (value.constant != nullptr && facts.operand.is_float) {
      facts.operand.constant = with_context([&] { return "tensor " + quote(name); },
                                            [&] { return file.tensor(*value.constant); });
      const Magnitude magnitude = magnitude_of(facts.operand.constant);
      range = {magnitude.peak, magnitude.rms};
      facts.huge = magnitude.peak > largest_f16;
      facts.peak = range.bound;
    } else {
      refine(name, facts);
    }
    return facts;
  }

  void refine(const std::string& name, Facts& facts) const {
    Range& range = facts.operand.range;
    facts.peak = range.bound;
    const auto seen = measurements_.find(name);
    if (seen == measurements_.end()) return;
    facts.peak = seen->second.peak;
    range = {std::min(range.bound, facts.peak * headroom), seen->second.rms};
  }

  void mark_delicate_inputs(const NodeProto& node) {
    const Rule& rule = rule_for(node);
    // The tiny squares of a norm matter, but the tiny elements that they come from do not.
    if (is_square(node)) return;
    const bool inherits =
        rule.has(Rule::transparent) &&
        std::ranges::any_of(node.output(), [&](const auto& name) { return facts_[name].delicate; });
    const bool to_bool = rule.op == "Cast" && integer_attribute(node, "to") == TensorProto::BOOL;
    for (int i = 0; i < node.input_size(); ++i) {
      Facts& facts = facts_[node.input(i)];
      const bool by_rule = i < 8 && (rule.delicate_inputs >> i & 1) != 0;
      facts.delicate |= facts.operand.is_float && (inherits || to_bool || by_rule);
    }
  }

  bool is_square(const NodeProto& node) {
    if (node.input_size() != 2) return false;
    if (full_name(node) == "Mul") return node.input(0) == node.input(1);
    const TensorProto* exponent = values_.at(node.input(1)).constant;
    const Operand& power = facts_[node.input(1)].operand;
    // An integer exponent is not read, but is never a root.
    return full_name(node) == "Pow" && exponent != nullptr &&
           (!power.is_float || (power.constant.size() == 1 && power.range.bound >= 2));
  }

  void derive_outputs(const NodeProto& node) {
    const Rule& rule = rule_for(node);
    Operands operands;
    bool huge = false;
    for (const std::string& input : node.input()) {
      operands.push_back(facts_[input].operand);
      huge |= facts_[input].huge && rule.has(Rule::transparent);
      // The caller may replace the default of an input.
      if (operands.back().constant && inputs_.contains(input)) operands.back() = {{}, {}, true};
    }
    for (int i = 0; i < node.output_size(); ++i) {
      Facts& facts = facts_[node.output(i)];
      if (!facts.operand.is_float || facts.operand.constant) continue;
      if (rule.range != nullptr && (i == 0 || rule.has(Rule::transparent))) {
        facts.operand.range = rule.range(node, operands);
        facts.operand.range.bound *= 1 + 0x1p-7;  // The node's own rounding.
      }
      facts.huge = huge;
      refine(node.output(i), facts);
    }
  }

  std::string_view misfit(const std::string& name, const Facts& facts) const {
    const Range& range = facts.operand.range;
    if (const Tensor& constant = facts.operand.constant) {
      if (facts.huge) return reason::overflows;
      const Magnitude error = f16_error_of(constant);
      if (error.peak == 0) return {};
      if (error.rms >= range.typical * 0x1p-11) return reason::vanishes;
      if (facts.delicate) return reason::delicate;
      return caution_ == Caution::exact ? reason::inexact : "";
    }
    if (facts.huge) return reason::huge;
    if (facts.delicate) return reason::delicate;
    const bool measured = measurements_.contains(name);
    if (!(range.bound <= largest_f16)) return measured ? reason::too_large : reason::unknown;
    if (range.typical < least_typical && range.bound > 0)
      return measured ? reason::too_small : reason::unknown;
    return {};
  }

  std::string_view reason_against(const NodeProto& node) const {
    const Rule& rule = rule_for(node);
    if (!rule.runs_in_f16() || caution_ == Caution::exact || node.output().empty() ||
        !is_bf16(node.output(0)))
      return reason::operation;
    for (const auto* names : {&node.input(), &node.output()}) {
      for (const std::string& name : *names) {
        if (name.empty()) continue;
        if (values_.at(name).type == TensorProto::UNDEFINED || !fits(name)) return reason::operand;
      }
    }
    return rule.has(Rule::attends) && !(score_bound(node) <= largest_f16) ? reason::scores : "";
  }

  /// For heads of up to 512 elements. That all their terms have one sign is headroom enough.
  double score_bound(const NodeProto& node) const {
    const auto peak = [&](int i) {
      return i < node.input_size() ? facts_.at(node.input(i)).peak : 0;
    };
    const AttributeProto* scale = find_attribute(node, "scale");
    const double gain = scale != nullptr ? std::abs(scale->f()) * 512 : std::sqrt(512);
    return gain * peak(0) * std::max(peak(1), peak(4));
  }

  /// Connected f16 nodes stay so only if they have heavy work, weights or the model's interface.
  void drop_islands(std::vector<std::string_view>& reasons) const {
    std::vector<std::size_t> leaders(nodes_.size());
    std::iota(leaders.begin(), leaders.end(), 0);
    const auto leader_of = [&](std::size_t i) {
      while (leaders[i] != i) i = leaders[i] = leaders[leaders[i]];
      return i;
    };
    const std::vector<std::string> ends = interface();
    const Names anchors(ends.begin(), plan_.narrow_interface ? ends.end() : ends.begin());
    std::unordered_map<std::string, std::size_t> first_users;
    std::vector<std::size_t> worthwhile;
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (!reasons[i].empty()) continue;
      if (rule_for(*nodes_[i]).has(Rule::heavy)) worthwhile.push_back(i);
      for (const auto* names : {&nodes_[i]->input(), &nodes_[i]->output()}) {
        for (const std::string& name : *names) {
          const bool is_table =
              nodes_[i]->op_type() == "Gather" && is_bf16(name) && !is_activation(name);
          if (is_table || anchors.contains(name)) worthwhile.push_back(i);
          if (is_activation(name))
            leaders[leader_of(first_users.try_emplace(name, i).first->second)] = leader_of(i);
        }
      }
    }
    std::vector<bool> stays(nodes_.size());
    for (const std::size_t i : worthwhile) stays[leader_of(i)] = true;
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (reasons[i].empty() && !stays[leader_of(i)]) reasons[i] = reason::casts;
    }
  }

  const GraphProto& graph_;
  const Values values_;
  const Measurements& measurements_;
  const Caution caution_;
  std::vector<const NodeProto*> nodes_;
  Names inputs_;
  std::unordered_map<std::string, Facts> facts_;
  Plan plan_;
};

}  // namespace

Plan plan_f16(const ModelProto& model, io::ProtoFile& file, const Measurements& measurements,
              Caution caution) {
  Plan plan = Planner(model, file, measurements, caution).plan();
  if (caution == Caution::exact) {
    plan.narrow_interface = false;
    std::erase_if(plan.kept,
                  [](const KeptInF32& kept) { return kept.reason == reason::operation; });
  }
  return plan;
}

}  // namespace anybf16::conversion
