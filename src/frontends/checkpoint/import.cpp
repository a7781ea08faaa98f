#include "frontends/checkpoint/import.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "anybf16/bfloat16.hpp"
#include "base/check.hpp"
#include "core/context.hpp"
#include "frontends/checkpoint/blocks.hpp"

namespace anybf16::checkpoint {
namespace {

/// What the names of the text model's tensors start with, less the last dot.
std::string find_root(const Weights& weights, const Architecture& model) {
  for (const std::string_view root :
       {"model.language_model", "language_model.model", "language_model", "model", "transformer"}) {
    if (weights.has(fmt::format("{}.{}.weight", root, model.names.final_norm)))
      return std::string(root);
  }
  return weights.has(fmt::format("{}.weight", model.names.final_norm)) ? "" : "model";
}

/// Whether a tensor plays no part in reading text.
bool is_idle(std::string_view name, const Architecture& model) {
  static constexpr std::string_view parts[] = {
      // Images, sound, and guessing several tokens at once.
      ".vision_tower.", ".visual.", ".multi_modal_projector.", ".embed_vision.", ".audio_tower.",
      ".embed_audio.", ".mtp.",
      // Buffers that follow from the configuration.
      ".rotary_emb.", ".attn.bias", ".attn.masked_bias"};
  const std::string path = fmt::format(".{}", name);
  const auto has = [&](std::string_view part) { return path.contains(part); };
  for (std::size_t i = 0; i < model.layers.size(); ++i) {
    const std::string attention = fmt::format(".layers.{}.self_attn.", i);
    if (model.layers[i].borrows_keys_of && (has(attention + "k_") || has(attention + "v_")))
      return true;
  }
  return std::ranges::any_of(parts, has);
}

/// Adds the whole decoder to a graph.
class DecoderBuilder {
 public:
  DecoderBuilder(const Architecture& model, Weights& weights, Imported& result)
      : model_(model),
        weights_(weights),
        root_name_(find_root(weights, model)),
        root_(model, weights, result.graph, root_name_),
        step_(result, model) {}

  void build() {
    const auto [embedding, output_matrix] = take_embedding_and_output();
    const Module table = root_[model_.names.embedding];
    ValueId x =
        table.scaled(table.add(graph::Gather{0}, {table.constant(embedding), step_.tokens()}),
                     model_.embedding_scale);
    if (const auto name = model_.names.position_embedding; !name.empty())
      x = root_[name].sum(
          x, look_up(root_[name], {model_.positions, model_.width}, step_.positions()));
    const Values layer_inputs =
        model_.layer_input_size > 0 ? inputs_of_layers(x) : Values(model_.layers.size(), no_value);
    for (std::size_t i = 0; i < model_.layers.size(); ++i) x = layer(i, x, layer_inputs[i]);

    const Module head = root_["lm_head"];
    x = head.scaled(head.multiply(norm(root_, model_.names.final_norm, x), output_matrix),
                    1 / model_.logit_divisor);
    if (const double cap = model_.logit_cap; cap > 0)
      x = head.map([&](Expr logit) { return tanh(logit / cap) * cap; }, x);
    step_.set_logits(x);
    weights_.require_all_taken([&](std::string_view name) { return is_idle(name, model_); });
  }

 private:
  /// If they are tied, a checkpoint has either, or both.
  std::pair<Tensor, Tensor> take_embedding_and_output() {
    const std::string embedding = fmt::format(
        "{}{}{}.weight", root_name_, root_name_.empty() ? "" : ".", model_.names.embedding);
    const std::string output = weights_.has("language_model.lm_head.weight")
                                   ? "language_model.lm_head.weight"
                                   : "lm_head.weight";
    const auto take = [&](const std::string& name) {
      return weights_.take(name, {model_.vocabulary, model_.width});
    };
    if (model_.ties_embedding && (!weights_.has(embedding) || !weights_.has(output))) {
      const Tensor both = take(weights_.has(output) ? output : embedding);
      return {both, both};
    }
    const Tensor first = take(embedding);
    const Tensor second = take(output);
    return {first, model_.ties_embedding && weights_.are_equal(embedding, output) ? first : second};
  }

  static ValueId look_up(const Module& table, const Dims& shape, ValueId indices) {
    return table.add(graph::Gather{0}, {table.parameter("weight", shape), indices});
  }

  ValueId norm(const Module& parent, std::string_view name, ValueId x) const {
    return name.empty() ? x : parent[name].norm(x, model_.width);
  }

  /// Each layer's own embedding of the tokens, blended with a projection of the common one.
  Values inputs_of_layers(ValueId embedded) const {
    const std::int64_t count = std::ssize(model_.layers);
    const std::int64_t size = model_.layer_input_size;
    const Module table = root_["embed_tokens_per_layer"];
    const ValueId own =
        table.scaled(look_up(table, {model_.layer_input_vocabulary, count * size}, step_.tokens()),
                     static_cast<float>(bfloat16(std::sqrt(static_cast<float>(size)))));
    const Module projection = root_["per_layer_model_projection"];
    ValueId shared = projection.scaled(projection.linear(embedded, model_.width, count * size),
                                       1 / std::sqrt(model_.width));
    shared = root_["per_layer_projection_norm"].norm(
        projection.reshape(shared, {0, 0, count, size}), size);
    const ValueId all = table.scaled(table.sum(table.reshape(shared, {0, 0, count * size}), own),
                                     1 / std::numbers::sqrt2);
    return table.add(graph::Split{-1, count}, {all}, std::vector(count, DType::bf16));
  }

  ValueId layer(std::size_t index, ValueId x, ValueId own_input) {
    const Module part = root_[model_.names.layers][static_cast<std::int64_t>(index)];
    const Names& names = model_.names;
    const auto add_to_x = [&](std::string_view norm_name, ValueId change) {
      x = part.sum(x, part.scaled(norm(part, norm_name, change), model_.residual_scale));
    };
    const Mixer kind = model_.layers[index].mixer;
    const auto mixer = kind == Mixer::attention    ? attention
                       : kind == Mixer::short_conv ? short_conv
                                                   : gated_delta_net;
    add_to_x(names.norm_after_mixer,
             mixer(part, index, step_, norm(part, names.norm_before_mixer, x)));

    // After the last mixer, no token's row affects another's.
    if (index + 1 == model_.layers.size()) {
      x = step_.wanted_rows(part, x);
      if (own_input != no_value) own_input = step_.wanted_rows(part, own_input);
    }
    add_to_x(names.norm_after_mlp,
             feed_forward(part, index, norm(part, names.norm_before_mlp, x), x));
    if (own_input != no_value) {
      const std::int64_t size = model_.layer_input_size;
      const ValueId gate =
          part.activate(part["per_layer_input_gate"].linear(x, model_.width, size));
      add_to_x("post_per_layer_input_norm", part["per_layer_projection"].linear(
                                                part.product(gate, own_input), size, model_.width));
    }
    return model_.scales_layers ? part.product(x, part.parameter("layer_scalar", {1})) : x;
  }

  const Architecture& model_;
  Weights& weights_;
  const std::string root_name_;
  const Module root_;
  Step step_;
};

}  // namespace

Imported import_checkpoint(const std::filesystem::path& folder) {
  const ContextScope scope(on_cpu());
  require(exists(folder / "config.json"),
          "this is a folder with no config.json, so neither an ONNX file nor a checkpoint");
  const Config config = Config::read(folder / "config.json");
  const Architecture model =
      with_context([] { return "config.json"; }, [&] { return read_architecture(config); });
  Weights weights(folder);
  Imported result;
  DecoderBuilder(model, weights, result).build();
  result.files = weights.files();
  return result;
}

}  // namespace anybf16::checkpoint
