#include "anybf16/generate.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "arrays.hpp"
#include "module.hpp"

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

}  // namespace

void bind_generate(nb::module_& module) {
  const GenerateOptions defaults;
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
