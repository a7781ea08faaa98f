#include "frontends/checkpoint/step.hpp"

#include <string>

#include "base/check.hpp"
#include "core/shapes.hpp"
#include "ops/host.hpp"

namespace anybf16::checkpoint {

Step::Step(Imported& result, const Architecture& model)
    : result_(result),
      tokens_(add_input({"input_ids", DType::i64, {{"batch", "sequence"}}})),
      positions_(add_input({"position_ids", DType::i64, {{"batch", "sequence"}}})),
      wanted_count_(add_input({"num_logits_to_keep", DType::i64, std::vector<Extent>()})) {
  RotaryChange& change = result.rules.rotary_change;
  for (const Layer& layer : model.layers) {
    if (layer.rotary == nullptr || !layer.rotary->change.happens()) continue;
    require(!change.happens() || change == layer.rotary->change,
            "rotary factors that change at different lengths are not supported");
    change = layer.rotary->change;
  }
  if (change.happens())
    text_length_ = add_input({"text_length", DType::i64, std::vector<Extent>()});
  result.outputs.push_back(
      {"logits", DType::bf16, {{"batch", "num_logits_to_keep", model.vocabulary}}});
  result.graph.outputs.push_back(no_value);
}

ValueId Step::add_input(const TensorInfo& info) {
  Dims shape;
  for (const Extent& extent : info.shape.value_or(std::vector<Extent>()))
    shape.push_back(std::holds_alternative<std::int64_t>(extent) ? std::get<std::int64_t>(extent)
                                                                 : -1);
  result_.inputs.push_back(info);
  return graph::Builder(result_.graph, {}).add_input(info.dtype, shape);
}

ValueId Step::wanted_rows(const Module& part, ValueId x) const {
  return part.add(graph::WantedRows{}, {x, wanted_count_});
}

ValueId Step::add_cache(std::size_t layer, std::string_view kind, DType dtype, const Dims& shape) {
  const auto described = [&](std::string_view time, const std::string& tokens) {
    std::vector<Extent> extents{"batch"};
    for (const std::int64_t extent : shape) extents.push_back(extent < 0 ? Extent(tokens) : extent);
    return TensorInfo{fmt::format("{}.{}.{}", time, layer, kind), dtype, extents};
  };
  const TensorInfo past = described("past_key_values", "past");
  result_.outputs.push_back(described("present", "total"));
  return add_input(past);
}

std::size_t Step::add_key_slot(const Layer& layer) {
  result_.rules.keys.push_back({layer.key_heads, layer.head_size, layer.window});
  return result_.rules.keys.size() - 1;
}

std::size_t Step::add_recurrent_slot(DType dtype, const Dims& shape) {
  result_.rules.recurrent_bytes.push_back(element_count(shape) * size_of(dtype));
  return result_.rules.recurrent_bytes.size() - 1;
}

void Step::set_present(const Values& values) { result_.graph.outputs.append_range(values); }

void Step::set_logits(ValueId logits) { result_.graph.outputs[0] = logits; }

ValueId Step::frequencies(const Module& part, const Rotary& rotary) {
  const auto at_length = [rotary](std::int64_t length) {
    return Tensor::copy_of(rotary.frequencies(length).data(), DType::f32, {rotary.pairs});
  };
  if (!rotary.change.happens()) return part.constant(at_length(0));
  const graph::Opaque choose{[=](const graph::Call& in) { return at_length(ops::to_int(in[0])); }};
  return part.reshape(part.add(choose, {text_length_}, {DType::f32})[0], {rotary.pairs});
}

std::pair<ValueId, ValueId> Step::angles(const Module& part, const Rotary& rotary) {
  const auto [entry, is_new] = angles_.try_emplace(&rotary);
  if (!is_new) return entry->second;
  // A Rotate takes [batch, sequence, pairs], and a SpelledRotate [batch, 1, sequence, 2 * pairs].
  const bool in_f32 = part.model().rotates_in_f32;
  const ValueId once = frequencies(part, rotary);
  const ValueId angles = part.map(
      [](Expr position, Expr frequency) { return cast(position, DType::f32) * frequency; },
      part.add(graph::Unsqueeze{}, {positions_, part.integers(in_f32 ? Dims{2} : Dims{1, 3})}),
      in_f32 ? once : part.add(graph::Concat{0}, {once, once}));
  const auto wave = [&](Op op) {
    return part.map(
        [&](Expr x) {
          return cast(apply(op, {x}) * rotary.amplitude, in_f32 ? DType::f32 : DType::bf16);
        },
        angles);
  };
  return entry->second = {wave(Op::cos), wave(Op::sin)};
}

}  // namespace anybf16::checkpoint
