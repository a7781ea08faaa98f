#include "generate/job.hpp"

#include <algorithm>
#include <utility>

#include "base/check.hpp"
#include "core/shapes.hpp"

namespace anybf16::generate {

void Outbox::put(Choice choice) {
  const std::scoped_lock lock(mutex_);
  if (!finish_) choices_.push_back(std::move(choice));
}

void Outbox::close(Finish finish, std::exception_ptr error) {
  const std::scoped_lock lock(mutex_);
  if (finish_) return;
  finish_ = finish;
  error_ = std::move(error);
}

bool Outbox::is_ready() const {
  const std::scoped_lock lock(mutex_);
  return finish_ || !choices_.empty();
}

std::size_t Outbox::unread() const {
  const std::scoped_lock lock(mutex_);
  return choices_.size();
}

std::optional<Finish> Outbox::finish() const {
  const std::scoped_lock lock(mutex_);
  return finish_;
}

std::optional<Choice> Outbox::take() {
  const std::scoped_lock lock(mutex_);
  if (choices_.empty()) {
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
    return std::nullopt;
  }
  Choice choice = std::move(choices_.front());
  choices_.pop_front();
  return choice;
}

Job::Job(Request given, const Model& model)
    : request(std::move(given)),
      sampler(request.options),
      text{request.prompt},
      longest(text.size() +
              std::min(request.options.max_tokens, model.context_length() - text.size())),
      next_row(request.scores_prompt ? 0 : text.size() - 1) {
  require(text.size() > 0, "the prompt has no tokens");
  model.check(text.tokens, text.size());
  const std::int64_t least = request.scores_prompt ? 0 : 1;
  require(request.options.max_tokens >= least, "max_tokens must be at least {}, not {}", least,
          request.options.max_tokens);
  require(!request.scores_prompt || request.options.logprobs, "scoring a prompt needs logprobs");
}

bool Job::take(const Tensor& logits) {
  if (++next_row < text.size()) {
    outbox.put(sampler.score(logits, text.tokens[next_row]));
    return true;
  }
  if (room() > 0) {
    std::vector<std::uint32_t> allowed;
    if (request.constraint) {
      allowed.resize(ceil_div(logits.shape(1), 32));
      request.constraint(std::span(text.tokens).subspan(request.prompt.size()), allowed);
    }
    Choice choice = sampler.choose(logits, text.tokens, allowed);
    if (std::ranges::contains(request.options.stop_tokens, choice.token)) {
      outbox.close(Finish::stop);
      return false;
    }
    text.tokens.push_back(choice.token);
    outbox.put(std::move(choice));
  }
  if (room() == 0) outbox.close(Finish::length);
  return room() > 0;
}

}  // namespace anybf16::generate
