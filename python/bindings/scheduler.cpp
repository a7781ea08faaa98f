#include "anybf16/scheduler.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "arrays.hpp"
#include "module.hpp"
#include "sampler.hpp"

namespace anybf16::python {
namespace {

using namespace nb::literals;

void construct_scheduler(Scheduler* self, const InferenceSession& session,
                         std::optional<std::int64_t> context_length,
                         std::optional<std::int64_t> head_size, Speculation speculation,
                         std::int64_t max_texts, std::int64_t kept_texts,
                         std::optional<std::int64_t> cache_memory) {
  new (self) Scheduler(
      session, {{context_length, head_size}, speculation, max_texts, kept_texts, cache_memory});
}

/// `mask_after` takes the answer's last token, or None at its start, and returns the mask's bytes.
Constraint as_constraint(nb::callable mask_after) {
  // A step may end the request on a thread that does not have the GIL.
  const std::shared_ptr<nb::callable> shared(new nb::callable(std::move(mask_after)),
                                             [](nb::callable* last) {
                                               const nb::gil_scoped_acquire acquire;
                                               delete last;
                                             });
  return [shared](std::span<const Token> answer, std::span<std::uint32_t> allowed) {
    const nb::gil_scoped_acquire acquire;
    const auto mask = nb::cast<nb::bytes>(
        (*shared)(answer.empty() ? std::nullopt : std::optional(answer.back())));
    std::memcpy(allowed.data(), mask.data(), std::min(mask.size(), allowed.size_bytes()));
  };
}

Generation start_request(Scheduler& scheduler, std::vector<Token> prompt,
                         const GuardedSampler& guarded, std::int64_t max_tokens,
                         std::vector<Token> stop_tokens, bool scores_prompt,
                         std::optional<nb::callable> constraint) {
  Request request{std::move(prompt), guarded.sampler.options(), scores_prompt};
  request.options.max_tokens = max_tokens;
  request.options.stop_tokens = std::move(stop_tokens);
  if (constraint) request.constraint = as_constraint(std::move(*constraint));
  return scheduler.start(std::move(request));
}

void bind_counts(nb::module_& module) {
  nb::class_<SchedulerCounts>(module, "SchedulerCounts",
                              "What a scheduler has done, as of its last step.")
      .def_ro("running", &SchedulerCounts::running)
      .def_ro("waiting", &SchedulerCounts::waiting)
      .def_ro("cache_bytes", &SchedulerCounts::cache_bytes)
      .def_ro("has_draft", &SchedulerCounts::has_draft)
      .def_ro("steps", &SchedulerCounts::steps)
      .def_ro("prompt_tokens", &SchedulerCounts::prompt_tokens)
      .def_ro("reused_tokens", &SchedulerCounts::reused_tokens)
      .def_ro("generated_tokens", &SchedulerCounts::generated_tokens)
      .def_ro("guessed_tokens", &SchedulerCounts::guessed_tokens)
      .def_ro("right_guesses", &SchedulerCounts::right_guesses);
}

}  // namespace

void bind_scheduler(nb::module_& module) {
  bind_counts(module);
  nb::enum_<Speculation>(module, "Speculation")
      .value("off", Speculation::off)
      .value("adaptive", Speculation::adaptive)
      .value("always", Speculation::always);
  nb::class_<Generation>(module, "Generation", "The tokens of one answer, as they come.")
      .def(
          "next",
          [](Generation& generation) {
            if (generation.is_ready()) return generation.next();
            const WithoutGil unlocked;
            return generation.next();
          },
          "The next token, or None at the end.")
      .def("cancel", &Generation::cancel)
      .def_prop_ro("is_ready", &Generation::is_ready, "Whether `next` would return at once.")
      .def_prop_ro("met_stop_token", [](const Generation& generation) {
        return generation.finish() == Finish::stop;
      });
  nb::class_<Scheduler>(module, "Scheduler", "Many texts of one language model at once.")
      .def("__init__", construct_scheduler, "session"_a, nb::kw_only(), "context_length"_a.none(),
           "head_size"_a.none(), "speculation"_a, "max_texts"_a, "kept_texts"_a,
           "cache_memory"_a.none())
      .def("start", start_request, "prompt"_a, "sampler"_a, nb::kw_only(), "max_tokens"_a,
           "stop_tokens"_a, "scores_prompt"_a, "constraint"_a.none(),
           "It takes the sampler's options, and leaves the sampler as it is.")
      .def(
          "step", &Scheduler::step, nb::call_guard<WithoutGil>(),
          "Runs one step, or waits for another thread's. Returns False if there was nothing to do.")
      .def("make_draft", &Scheduler::make_draft, nb::call_guard<WithoutGil>(),
           "Makes the 4-bit copy for speculation now, if it would pay and fit.")
      .def_prop_ro("context_length", &Scheduler::context_length)
      .def_prop_ro("counts", &Scheduler::counts);
}

}  // namespace anybf16::python
