// Where and how the calling thread's primitives run.
#pragma once

#include <vector>

#include "anybf16/trace.hpp"

namespace anybf16 {

class Backend;

struct Context {
  const Backend* backend = nullptr;  ///< Null for the CPU.
  int threads = 0;                   ///< Zero for get_num_threads().
  bool reproducible = true;  ///< Only a session may give up the promised order of additions.
  std::vector<KernelChoice>* log = nullptr;  ///< If set, each launch is recorded here.
};

const Context& current_context();

/// Makes `context` this thread's current one while it lives.
class ContextScope {
 public:
  explicit ContextScope(const Context& context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  Context previous_;
};

/// The most threads that the current context may use: never more than the process has cores.
int thread_limit();

}  // namespace anybf16
