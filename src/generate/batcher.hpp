// Chooses what each step reads, runs it, and hands out its tokens.
#pragma once

#include <list>
#include <memory>
#include <vector>

#include "generate/guesser.hpp"
#include "generate/job.hpp"
#include "generate/kept_texts.hpp"

namespace anybf16::generate {

/// One thread at a time may use it.
class Batcher {
 public:
  /// `model` must outlive it. `cache_memory` is in bytes.
  Batcher(const Model& model, const SchedulerOptions& options, std::int64_t cache_memory);

  void add(std::shared_ptr<Job> job);

  /// Returns false if no job had work. An error goes to the job that caused it, and only an
  /// interrupt is thrown.
  bool step();

  void make_draft();

  const SchedulerCounts& counts() const { return counts_; }

 private:
  struct Batch {
    std::vector<Job*> jobs;
    std::vector<Piece> pieces;
    std::vector<Guesses> guesses;  ///< For each job if all are decoding, and otherwise none.
  };

  void retire_jobs();
  /// The jobs that may run now. The caches of others go, if that is what it takes to fit.
  std::vector<Job*> admit_jobs();
  Batch plan(std::vector<Job*> jobs);
  void add_guesses(Batch& batch);
  void run(Batch& batch);
  void hand_out(Job& job, const Tensor& logits, const Guesses* guesses);

  const Model& model_;
  std::int64_t most_texts_;
  std::int64_t cache_memory_;
  std::list<std::shared_ptr<Job>> jobs_;  // The oldest first.
  KeptTexts kept_;
  Guesser guesser_;
  SchedulerCounts counts_;
};

}  // namespace anybf16::generate
