#include "anybf16/generate.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "arrays.hpp"
#include "base/check.hpp"
#include "module.hpp"
#include "sampler.hpp"

namespace anybf16::python {
namespace {

using namespace nb::literals;

void construct(Decoder* self, InferenceSession session, std::optional<std::int64_t> context_length,
               std::optional<std::int64_t> head_size) {
  new (self)
      Decoder(std::move(session), {.context_length = context_length, .head_size = head_size});
}

nb::object feed(Decoder& decoder, const std::vector<Token>& tokens, bool all_logits) {
  Tensor logits;
  {
    const WithoutGil unlocked;
    logits = decoder.feed(tokens, all_logits ? Decoder::Logits::all : Decoder::Logits::last);
  }
  return Arrays().wrap(std::move(logits));
}

std::vector<Token> generate(Decoder& decoder, const std::vector<Token>& prompt,
                            std::int64_t max_tokens, std::vector<Token> stop_tokens,
                            double temperature, double top_p, std::uint64_t seed,
                            double repetition_penalty, std::vector<Token> suppress_tokens,
                            const std::optional<nb::callable>& on_token) {
  const WithoutGil unlocked;
  const GenerateOptions options{.max_tokens = max_tokens,
                                .stop_tokens = std::move(stop_tokens),
                                .temperature = temperature,
                                .top_p = top_p,
                                .seed = seed,
                                .repetition_penalty = repetition_penalty,
                                .suppress_tokens = std::move(suppress_tokens)};
  return decoder.generate(prompt, options, [&](Token token) {
    const nb::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    return !on_token || !(*on_token)(token).is(nb::bool_(false));
  });
}

Choice next(Decoder& decoder, GuardedSampler& guarded) {
  require(!guarded.in_use.test_and_set(), "the sampler is in the middle of another choice");
  const auto release = [](std::atomic_flag* flag) { flag->clear(); };
  const std::unique_ptr<std::atomic_flag, decltype(release)> held(&guarded.in_use);
  const WithoutGil unlocked;
  return decoder.next(guarded.sampler);
}

void construct_sampler(GuardedSampler* self, double temperature, double top_p, std::int64_t top_k,
                       double min_p, std::uint64_t seed, double repetition_penalty,
                       double presence_penalty, double frequency_penalty,
                       std::vector<Token> suppress_tokens, std::optional<std::int64_t> logprobs) {
  new (self) GuardedSampler{Sampler({.temperature = temperature,
                                     .top_p = top_p,
                                     .seed = seed,
                                     .repetition_penalty = repetition_penalty,
                                     .suppress_tokens = std::move(suppress_tokens),
                                     .top_k = top_k,
                                     .min_p = min_p,
                                     .presence_penalty = presence_penalty,
                                     .frequency_penalty = frequency_penalty,
                                     .logprobs = logprobs})};
}

}  // namespace

void bind_generate(nb::module_& module) {
  const GenerateOptions defaults;
  nb::class_<Choice>(module, "Choice",
                     "A token, and its log-probabilities if those were asked for.")
      .def_ro("token", &Choice::token)
      .def_ro("logprob", &Choice::logprob)
      .def_ro("alternatives", &Choice::alternatives);
  nb::class_<GuardedSampler>(module, "Sampler", "Chooses the tokens of one answer.")
      .def("__init__", construct_sampler, nb::kw_only(), "temperature"_a = defaults.temperature,
           "top_p"_a = defaults.top_p, "top_k"_a = defaults.top_k, "min_p"_a = defaults.min_p,
           "seed"_a = defaults.seed, "repetition_penalty"_a = defaults.repetition_penalty,
           "presence_penalty"_a = defaults.presence_penalty,
           "frequency_penalty"_a = defaults.frequency_penalty,
           "suppress_tokens"_a = defaults.suppress_tokens, "logprobs"_a = nb::none());
  nb::class_<Decoder>(module, "Decoder",
                      "One text that a language model is reading or writing, with its caches.\n\n"
                      "A call that raises leaves the text as it was.")
      .def("__init__", construct, "session"_a, nb::kw_only(), "context_length"_a = nb::none(),
           "head_size"_a = nb::none())
      .def("feed", feed, "tokens"_a, nb::kw_only(), "all_logits"_a = false,
           "Appends tokens to the text. Returns a row of logits for the last, or for each.")
      .def("generate", generate, "prompt"_a, nb::kw_only(), "max_tokens"_a = defaults.max_tokens,
           "stop_tokens"_a = defaults.stop_tokens, "temperature"_a = defaults.temperature,
           "top_p"_a = defaults.top_p, "seed"_a = defaults.seed,
           "repetition_penalty"_a = defaults.repetition_penalty,
           "suppress_tokens"_a = defaults.suppress_tokens, "on_token"_a = nb::none(),
           "Feeds the prompt, and returns the tokens that follow it, up to the context length.\n\n"
           "`on_token` is given each as it is chosen, and may return False to stop.")
      .def("next", next, "sampler"_a, "Chooses the token that follows the text, and appends it.")
      .def(
          "set_text",
          [](Decoder& decoder, const std::vector<Token>& tokens) { decoder.set_text(tokens); },
          "tokens"_a, nb::call_guard<WithoutGil>(),
          "Replaces the text. The caches keep what they can of the start that the two share.")
      .def("rewind", &Decoder::rewind, "length"_a, nb::call_guard<WithoutGil>(),
           "Keeps only the first `length` tokens of the text.")
      .def("reset", &Decoder::reset, nb::call_guard<WithoutGil>(), "Forgets the text.")
      .def_prop_ro(
          "length",
          [](const Decoder& decoder) {
            const WithoutGil unlocked;
            return decoder.length();
          },
          "The number of tokens in the text.");
}

}  // namespace anybf16::python
