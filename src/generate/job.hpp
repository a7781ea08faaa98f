#pragma once

#include <cstdint>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>

#include "anybf16/scheduler.hpp"
#include "generate/model.hpp"

namespace anybf16::generate {

/// Passes a request's tokens from the thread that makes them to the one that reads them.
class Outbox {
 public:
  void put(Choice choice);
  /// Only the first call counts. `error` is thrown to the reader once it has had all the tokens.
  void close(Finish finish, std::exception_ptr error = nullptr);

  /// Whether there is a token, or else it is closed.
  bool is_ready() const;
  std::size_t unread() const;
  std::optional<Finish> finish() const;

  /// Nothing if there is no token.
  std::optional<Choice> take();

 private:
  mutable std::mutex mutex_;
  std::deque<Choice> choices_;
  std::optional<Finish> finish_;
  std::exception_ptr error_;
};

/// A request that is under way. Only the thread that runs a step touches more than its outbox.
struct Job {
  /// Throws if the request is not one that `model` can answer.
  Job(Request given, const Model& model);

  /// How many more tokens the answer may have.
  std::int64_t room() const { return longest - text.size(); }

  /// Takes the row of logits at `next_row`. Returns false once the answer has ended.
  bool take(const Tensor& logits);

  Request request;
  Sampler sampler;
  Text text;
  std::int64_t longest;   ///< That the text may become.
  std::int64_t next_row;  ///< The first token whose logits are still wanted.
  std::int64_t last_step = 0;
  /// After a step that failed, its texts go one at a time, to find the one at fault.
  bool goes_alone = false;
  /// A step with guesses fails on an export that gives only the last row of logits.
  bool may_guess = true;
  Outbox outbox;
};

}  // namespace anybf16::generate
