#include "generate/guesser.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "anybf16/interrupt.hpp"
#include "base/os/limits.hpp"
#include "core/context.hpp"
#include "core/host_memory.hpp"
#include "graph/prepare.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/normalize.hpp"
#include "session/internals.hpp"

namespace anybf16::generate {
namespace {

/// Making the draft takes as long as some dozens of steps, which a short answer would not win back.
constexpr std::int64_t steps_before_draft = 128;
/// Smaller weights come from a cache, so fewer bits would not make them quicker.
constexpr std::int64_t least_bytes_to_draft = 64 << 20;
/// Less than this is lost in the noise of the measured times.
constexpr double least_gain = 1.01;
constexpr double least_chance = 0.15;
constexpr std::int64_t guesses_when_forced = 5;
/// These part the `by_confidence` rates.
constexpr std::array confidence_limits{0.3, 0.55, 0.85};

struct Repeat {
  Token token = 0;
  std::size_t matched = 0;  ///< Zero if there is none.
};

/// The token after the latest of the earlier places that match the end of `text` best.
Repeat find_repeat(std::span<const Token> text, std::size_t enough) {
  Repeat best;
  for (std::size_t end = text.size() - 1; end > 0 && best.matched < enough; --end) {
    std::size_t matched = 0;
    while (matched < std::min(end, enough) &&
           text[end - 1 - matched] == text[text.size() - 1 - matched])
      ++matched;
    if (matched > best.matched) best = {text[end], matched};
  }
  return best;
}

bool has_quantized_weights(const graph::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const graph::Node& node) {
    return node.as<graph::QuantizedMatmul>() != nullptr;
  });
}

}  // namespace

double Guesser::speed_of(const Outlook& outlook) const {
  return outlook.tokens / (times_.cost_of(outlook.rows) + outlook.drafting);
}

Guesser::DraftRates& Guesser::rates_for(const Sampler& sampler) {
  return sampler.options().temperature > 0 ? sampled_ : greedy_;
}

void Guesser::make_draft() {
  const InferenceSession& session = model_.session();
  const graph::Graph& graph = SessionInternals::graph_of(session);
  if (std::exchange(has_tried_draft_, true) || mode_ == Speculation::off ||
      !model_.takes_batches() || session.device().name != "cpu" || has_quantized_weights(graph))
    return;
  const std::int64_t weights = graph::bytes_of_constants(graph);
  const Outlook one_guess{1 + greedy_.all.get(), 2, times_.draft_cost()};
  if (mode_ == Speculation::adaptive &&
      (weights < least_bytes_to_draft || speed_of(one_guess) < least_gain))
    return;
  // The draft takes under a third of the weights' bytes. As much again must stay free.
  const std::int64_t room = 2 * weights / 3;
  if (room > os::available_memory()) return;
  try {
    require_memory(room);
    draft_ = SessionInternals::draft_of(session);
  } catch (const Interrupted&) {
    has_tried_draft_ = false;
    throw;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the answers need no draft.
  }
}

Token Guesser::ask_draft(Guesses& guesses, Sampler& sampler) {
  const auto start = std::chrono::steady_clock::now();
  Text& text = *guesses.text;
  // The draft reads the model's own caches, and what it adds to them is taken back.
  Piece piece = model_.next_piece(text, text.size() - 1, model_.longest_step());
  if (text.read() == text.size() - 1 - guesses.count()) piece.guesses = piece.count();
  const bool is_one_row = piece.count() == 1;
  const Tensor logits = model_.step(*draft_, {&piece, 1})[0];
  const Token token = sampler.choose(logits, text.tokens).token;

  const ContextScope on_the_cpu({.threads = 1});
  const double confidence = ops::to_double(
      ops::softmax(ops::widen(logits.at(0, 0)), 0, ops::SoftmaxForm::plain).at(0, token));
  const auto bin =
      std::ranges::upper_bound(confidence_limits, confidence) - confidence_limits.begin();
  guesses.rates.push_back(&rates_for(sampler).by_confidence[bin]);
  if (is_one_row)
    times_.record_draft(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  return token;
}

void Guesser::extend(Guesses& guesses, Outlook& outlook, bool may_draft) {
  const bool is_forced = mode_ == Speculation::always;
  // With the sampler's own random numbers, the draft often draws what the model will.
  std::optional<Sampler> sampler;
  if (may_draft) sampler = *guesses.sampler;
  double reach = 1;  // The chance that all guesses so far are right.
  const auto after = [&](double chance, double drafting) {
    return Outlook{outlook.tokens + reach * chance, outlook.rows + 1, outlook.drafting + drafting};
  };
  while (guesses.count() < std::min(guesses.most, is_forced ? guesses_when_forced : most_guesses) &&
         outlook.rows < StepTimes::most_rows) {
    const Repeat repeat = find_repeat(guesses.text->tokens, repeat_rates_.size());
    double chance = repeat.matched > 0 ? repeat_rates_[repeat.matched - 1].get() : 0;
    const double by_repeat = reach * chance >= least_chance ? speed_of(after(chance, 0)) : 0;
    const double by_draft =
        sampler ? speed_of(after(rates_for(*sampler).all.get(), times_.draft_cost())) : 0;
    if (is_forced ? repeat.matched == 0 && !sampler
                  : std::max(by_repeat, by_draft) < least_gain * speed_of(outlook))
      return;

    const bool drafts = sampler && (is_forced ? repeat.matched < 2 : by_draft > by_repeat);
    if (drafts) {
      guesses.text->tokens.push_back(ask_draft(guesses, *sampler));
      chance = guesses.rates.back()->get();
    } else {
      guesses.text->tokens.push_back(repeat.token);
      guesses.rates.push_back(nullptr);
      if (sampler) sampler->skip(repeat.token);
    }
    outlook = after(chance, drafts ? times_.draft_cost() : 0);
    reach *= chance;
  }
}

void Guesser::guess(std::span<Guesses> texts) {
  if (mode_ == Speculation::off || std::ssize(texts) >= StepTimes::most_rows) return;
  // A step of several texts has few rows to spare, and so cannot pay for a draft.
  const bool is_alone = texts.size() == 1;
  if (is_alone && (mode_ == Speculation::always || ++steps_alone_ > steps_before_draft))
    make_draft();
  Outlook outlook{static_cast<double>(texts.size()), std::ssize(texts)};
  for (Guesses& guesses : texts) {
    Text& text = *guesses.text;
    const std::int64_t size = text.size();
    try {
      extend(guesses, outlook, is_alone && draft_);
    } catch (const Error& error) {  // From the draft.
      text.tokens.resize(size);
      text.caches->truncate(size - 1);
      guesses.rates.clear();
      if (dynamic_cast<const Interrupted*>(&error) != nullptr) throw;
      draft_.reset();
    }
    if (text.read() >= size) text.caches->truncate(size - 1);
  }
  if (is_alone && outlook.drafting == 0) {
    rates_for(*texts[0].sampler).all.forget();
    times_.forget_draft();
  }
}

void Guesser::learn(const Guesses& guesses, std::int64_t right, bool was_wrong) {
  for (std::int64_t i = 0; i < right + (was_wrong ? 1 : 0); ++i) {
    if (guesses.rates[i] == nullptr) continue;
    guesses.rates[i]->record(i < right);
    rates_for(*guesses.sampler).all.record(i < right);
  }
}

void Guesser::learn_repeats(std::span<const Token> text) {
  if (mode_ == Speculation::off) return;
  const Repeat repeat = find_repeat(text.first(text.size() - 1), repeat_rates_.size());
  if (repeat.matched > 0) repeat_rates_[repeat.matched - 1].record(repeat.token == text.back());
}

}  // namespace anybf16::generate
