#include "generate/batcher.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "anybf16/interrupt.hpp"

namespace anybf16::generate {
namespace {

/// A job waits while its reader is this many tokens behind.
constexpr std::size_t most_unread = 32;
/// The tokens of prompts in a step that other texts are waiting on for their next token.
constexpr std::int64_t prompt_rows_beside_others = 96;

/// Whether it lacks only the logits of its last token.
bool is_decoding(const Job* job) {
  return job->text.caches && job->text.read() == job->next_row &&
         job->next_row + 1 == job->text.size();
}

}  // namespace

Batcher::Batcher(const Model& model, const SchedulerOptions& options, std::int64_t cache_memory)
    : model_(model),
      most_texts_(options.max_texts),
      cache_memory_(cache_memory),
      kept_(model, options.kept_texts),
      guesser_(model, options.speculation) {}

void Batcher::add(std::shared_ptr<Job> job) {
  counts_.prompt_tokens += job->text.size();
  jobs_.push_back(std::move(job));
}

void Batcher::make_draft() {
  guesser_.make_draft();
  counts_.has_draft = guesser_.has_draft();
}

void Batcher::retire_jobs() {
  std::erase_if(jobs_, [&](const std::shared_ptr<Job>& job) {
    if (!job->outbox.finish()) return false;
    kept_.add(std::move(job->text));
    return true;
  });
  counts_.running = std::min(counts_.running, std::ssize(jobs_));
  counts_.waiting = std::ssize(jobs_) - counts_.running;
}

std::vector<Job*> Batcher::admit_jobs() {
  std::vector<Job*> admitted;
  std::vector<Job*> others;
  std::int64_t used = 0;
  bool is_full = false;
  for (const std::shared_ptr<Job>& job : jobs_) {
    const std::int64_t needed =
        model_.bytes_for(std::min(job->text.size() + most_guesses, job->longest));
    const bool is_paused = job->outbox.unread() >= most_unread;
    // No job passes an older one, and the oldest always runs, so each comes to its end.
    if (!is_paused && !admitted.empty())
      is_full |= std::ssize(admitted) == most_texts_ || used + needed > cache_memory_;
    (is_paused || is_full ? others : admitted).push_back(job.get());
    if (!is_paused && !is_full) used += needed;
  }
  for (Job* job : others) {
    const std::int64_t held = job->text.caches ? model_.bytes_for(job->text.read()) : 0;
    if (used + held <= cache_memory_) {
      used += held;
    } else {
      job->text.caches.reset();  // Reading the text again gives the same bits.
    }
  }
  counts_.running = std::ssize(admitted);
  counts_.waiting = std::ssize(others);
  counts_.cache_bytes = used + kept_.fit(cache_memory_ - used);
  return admitted;
}

Batcher::Batch Batcher::plan(std::vector<Job*> jobs) {
  std::ranges::stable_sort(jobs, {}, &Job::last_step);
  std::vector<const Text*> running;
  running.reserve(jobs.size());
  for (const Job* job : jobs) running.push_back(&job->text);
  std::int64_t prompt_rows = model_.takes_batches() && std::ranges::any_of(jobs, is_decoding)
                                 ? prompt_rows_beside_others
                                 : model_.longest_step();
  Batch batch;
  for (Job* job : jobs) {
    Text& text = job->text;
    if (!batch.jobs.empty() && (!model_.takes_batches() || batch.jobs[0]->goes_alone)) break;
    if ((!batch.jobs.empty() && job->goes_alone) || (prompt_rows <= 0 && !is_decoding(job)))
      continue;
    if (!text.caches) {
      if (!kept_.start(text, job->next_row, running)) continue;
      if (job->last_step == 0) counts_.reused_tokens += text.read();
    }
    std::int64_t most = std::max<std::int64_t>(prompt_rows, 1);
    // Such a model must read a text in the same steps each time.
    if (!model_.ignores_cuts())
      most = std::max<std::int64_t>(std::ssize(job->request.prompt) - text.read(), 1);
    const Piece piece = model_.next_piece(text, job->next_row, most);
    // A step has one set of rotary factors.
    if (!batch.jobs.empty() && text.serves_up_to != batch.jobs[0]->text.serves_up_to) continue;
    if (!is_decoding(job)) prompt_rows -= piece.count();
    batch.jobs.push_back(job);
    batch.pieces.push_back(piece);
  }
  return batch;
}

void Batcher::add_guesses(Batch& batch) {
  const auto can_guess = [](const Job* job) {
    return is_decoding(job) && job->text.caches->can_guess() && job->may_guess;
  };
  if (!std::ranges::all_of(batch.jobs, can_guess)) return;
  for (Job* job : batch.jobs) {
    const std::int64_t most = std::min(
        {job->room() - 1, job->text.serves_up_to - job->text.size(), model_.longest_step() - 1});
    batch.guesses.push_back({&job->text, &job->sampler, most});
  }
  guesser_.guess(batch.guesses);
  counts_.has_draft = guesser_.has_draft();
  for (std::size_t i = 0; i < batch.jobs.size(); ++i) {
    // A draft that failed may have cost the text its caches.
    batch.pieces[i] =
        model_.next_piece(batch.jobs[i]->text, batch.jobs[i]->next_row, model_.longest_step());
    batch.pieces[i].guesses = batch.guesses[i].count();
  }
}

void Batcher::hand_out(Job& job, const Tensor& logits, const Guesses* guesses) {
  std::vector<Token>& tokens = job.text.tokens;
  const std::int64_t count = guesses != nullptr ? guesses->count() : 0;
  const std::vector<Token> guessed(tokens.end() - count, tokens.end());
  tokens.resize(tokens.size() - count);
  std::int64_t right = 0;
  bool was_wrong = false;
  try {
    for (std::int64_t row = 0; row < logits.shape(0) && !was_wrong; ++row) {
      const std::size_t before = tokens.size();
      const bool goes_on = job.take(logits.slice(0, row, 1));
      if (tokens.size() > before) {
        ++counts_.generated_tokens;
        guesser_.learn_repeats(tokens);
      }
      if (!goes_on) break;
      was_wrong = row < count && tokens.back() != guessed[row];
      if (row < count && !was_wrong) ++right;
    }
  } catch (...) {
    job.outbox.close(Finish::error, std::current_exception());
  }
  if (count == 0) return;
  job.text.caches->truncate(job.text.read() - count + right);
  guesser_.learn(*guesses, right, was_wrong);
  counts_.guessed_tokens += count;
  counts_.right_guesses += right;
}

void Batcher::run(Batch& batch) {
  std::int64_t rows = 0;
  for (const Piece& piece : batch.pieces) rows += piece.count();
  const auto start = std::chrono::steady_clock::now();
  std::vector<Tensor> logits;
  try {
    logits = model_.step(model_.session(), batch.pieces);
  } catch (...) {
    for (const Guesses& guesses : batch.guesses)
      guesses.text->tokens.resize(guesses.text->size() - guesses.count());
    throw;
  }
  if (!batch.guesses.empty())
    guesser_.times().record(
        rows, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());

  // Other threads' texts are in this step, so it must not stop half done.
  const Interruptible never([] { return false; });
  for (std::size_t i = 0; i < batch.jobs.size(); ++i) {
    batch.jobs[i]->goes_alone = false;
    hand_out(*batch.jobs[i], logits[i], batch.guesses.empty() ? nullptr : &batch.guesses[i]);
  }
}

bool Batcher::step() {
  retire_jobs();
  Batch batch = plan(admit_jobs());
  if (batch.jobs.empty()) return false;
  ++counts_.steps;
  for (Job* job : batch.jobs) job->last_step = counts_.steps;
  try {
    add_guesses(batch);
    run(batch);
  } catch (const Interrupted&) {
    throw;
  } catch (const std::exception&) {
    for (Job* job : batch.jobs) {
      job->may_guess = false;
      if (std::exchange(job->goes_alone, true))
        job->outbox.close(Finish::error, std::current_exception());
    }
  }
  retire_jobs();
  return true;
}

}  // namespace anybf16::generate
