#include "generate/model.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/check.hpp"
#include "core/context.hpp"
#include "generate/block_caches.hpp"
#include "generate/step_inputs.hpp"
#include "ops/devices.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"
#include "session/internals.hpp"

namespace anybf16::generate {
namespace {

/// A step always gives a text some logits, even if none are wanted.
std::int64_t rows_given(const Piece& piece) { return std::max<std::int64_t>(piece.wanted, 1); }

std::span<const Token> tokens_of(const Piece& piece) {
  return std::span(piece.text->tokens).subspan(piece.text->read(), piece.count());
}

}  // namespace

std::int64_t Text::shared_with(std::span<const Token> other) const {
  return std::ranges::mismatch(tokens, other).in1 - tokens.begin();
}

Model::Model(InferenceSession session, const DecoderOptions& options)
    : session_(std::move(session)),
      backend_(&ops::backend_named(session_.device().name)),
      context_length_(options.context_length.value_or(std::numeric_limits<std::int64_t>::max())),
      longest_step_(generate::longest_step(session_)),
      logits_position_(output_position(session_, "logits")) {
  const checkpoint::CacheRules& rules = SessionInternals::cache_rules(session_);
  if (rules.keys.empty() && rules.recurrent_bytes.empty())
    empty_caches_.emplace(session_, options.head_size);
  if (takes_batches() && backend_->memory() != nullptr)
    on_device_ = std::make_unique<DeviceSteps>(rules);
  require(context_length_ >= 1, "the context length must be at least 1, not {}", context_length_);
  const Token token = 0;
  step_inputs(session_, {{&token, 1}, 0, 1, 1});  // Fails now rather than at first use.
}

std::int64_t Model::bytes_for(std::int64_t length) const {
  return empty_caches_ ? empty_caches_->bytes_for(length)
                       : BlockCaches::bytes_for(SessionInternals::cache_rules(session_), length);
}

void Model::check(std::span<const Token> tokens, std::int64_t length) const {
  // Gather would count these from the end of the vocabulary.
  for (const Token token : tokens) require(token >= 0, "token {} is negative", token);
  require(length <= context_length_,
          "a text of {} tokens does not fit the model's context length of {}", length,
          context_length_);
}

Piece Model::next_piece(Text& text, std::int64_t first, std::int64_t most) const {
  const checkpoint::CacheRules& rules = SessionInternals::cache_rules(session_);
  if (!text.caches && empty_caches_) text.caches = std::make_unique<FedCaches>(*empty_caches_);
  if (!text.caches) text.caches = std::make_unique<BlockCaches>(rules);
  const std::int64_t longest = rules.rotary_change.last_length_like(first + 1);
  if (std::exchange(text.serves_up_to, longest) != longest) text.caches->truncate(0);
  if (text.read() > first) text.caches->truncate(first);
  std::int64_t end = std::min({text.size(), longest, text.read() + std::min(most, longest_step_)});
  // Recurrent state is copied before the last token of a step.
  if (!rules.recurrent_bytes.empty() && text.read() < text.fork) end = std::min(end, text.fork + 1);
  return {&text, end, std::max<std::int64_t>(end - first, 0), first + 1};
}

Tensor Model::run_checkpoint(const InferenceSession& session, std::span<const Piece> pieces) const {
  const auto caches_of = [](const Piece& piece) -> BlockCaches& {
    return static_cast<BlockCaches&>(*piece.text->caches);
  };
  CheckpointStep step{{}, {}, {}, pieces[0].text_length};
  for (const Piece& piece : pieces) {
    step.tokens.append_range(tokens_of(piece));
    for (std::int64_t i = piece.text->read(); i < piece.end; ++i) step.positions.push_back(i);
    step.texts.push_back(caches_of(piece).begin_step(piece.count(), rows_given(piece),
                                                     piece.guesses, piece.text->fork));
  }
  const Tensor logits = on_device_ ? on_device_->run(session, step) : run_on_cpu(session, step);
  for (const Piece& piece : pieces) caches_of(piece).end_step(piece.count());
  return logits.at(0, 0);
}

Tensor Model::run_export(const Piece& piece) const {
  const std::int64_t rows = rows_given(piece);
  Feeds feeds =
      step_inputs(session_, {tokens_of(piece), piece.text->read(), rows, piece.text_length});
  const Tensor logits = static_cast<FedCaches&>(*piece.text->caches)
                            .run(session_, std::move(feeds), piece.count())[logits_position_];
  require(logits.rank() == 3 && logits.shape(1) >= rows,
          "\"logits\" is {}, but must be [1, {} or more, vocabulary]", logits, rows);
  return logits.at(0, 0).slice(0, logits.shape(1) - rows, rows);
}

std::vector<Tensor> Model::step(const InferenceSession& session,
                                std::span<const Piece> pieces) const {
  const ContextScope scope({.backend = backend_, .threads = session_.threads()});
  Tensor logits;
  try {
    logits = to_host(takes_batches() ? run_checkpoint(session, pieces) : run_export(pieces[0]));
  } catch (...) {
    // Drops what the unfinished step wrote.
    for (const Piece& piece : pieces) piece.text->caches->truncate(piece.text->read());
    throw;
  }
  std::vector<Tensor> results;
  std::int64_t row = 0;
  for (const Piece& piece : pieces) {
    results.push_back(logits.slice(0, row, piece.wanted));
    row += rows_given(piece);
  }
  return results;
}

}  // namespace anybf16::generate
