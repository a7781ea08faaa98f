// What the layers of one step share: the graph's inputs, its caches and its angles.
#pragma once

#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "frontends/checkpoint/import.hpp"
#include "frontends/checkpoint/module.hpp"

namespace anybf16::checkpoint {

class Step {
 public:
  /// Adds the inputs other than the caches, and makes the logits output 0.
  Step(Imported& result, const Architecture& model);

  ValueId tokens() const { return tokens_; }
  ValueId positions() const { return positions_; }

  /// The last rows of [batch, sequence, ...], whose logits are wanted.
  ValueId wanted_rows(const Module& part, ValueId x) const;

  /// Adds the input past_key_values.LAYER.KIND, which has a batch axis before `shape`. An extent of
  /// -1 counts tokens.
  ValueId add_cache(std::size_t layer, std::string_view kind, DType dtype, const Dims& shape);

  // The same for a run on texts. Each returns the slot for a node.
  std::size_t add_key_slot(const Layer& layer);
  std::size_t add_recurrent_slot(DType dtype, const Dims& shape);

  /// Gives the caches that were added last their outputs.
  void set_present(const Values& values);
  void set_logits(ValueId logits);

  /// The cosines and sines at each position, in the form that the model's rotation takes.
  std::pair<ValueId, ValueId> angles(const Module& part, const Rotary& rotary);

  struct KeysAndValues {
    ValueId keys;
    ValueId values;
    std::size_t slot;
  };
  /// All those of each layer that has its own.
  std::map<std::size_t, KeysAndValues> keys_and_values;

 private:
  ValueId add_input(const TensorInfo& info);
  ValueId frequencies(const Module& part, const Rotary& rotary);

  Imported& result_;
  ValueId tokens_;
  ValueId positions_;
  ValueId wanted_count_;
  ValueId text_length_ = no_value;
  std::map<const Rotary*, std::pair<ValueId, ValueId>> angles_;
};

}  // namespace anybf16::checkpoint
