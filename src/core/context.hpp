// Where and how the calling thread's primitives run.
#pragma once

#include <functional>
#include <vector>

#include "anybf16/trace.hpp"

namespace anybf16 {

class Arena;
class Backend;

/// The part of a parallel loop that one thread, with this number, takes.
using Task = std::function<void(int thread)>;

struct Context {
  const Backend* backend = nullptr;  ///< Null for the CPU.
  int threads = 0;                   ///< Zero for get_num_threads().
  bool reproducible = true;  ///< Only a session may give up the promised order of additions.
  std::vector<KernelChoice>* log = nullptr;  ///< If set, each launch is recorded here.
  /// If set, stands in for the CPU's `run_with_helpers`, to use the threads of another library.
  void (*run_with_helpers)(int helpers, const Task& task) = nullptr;
  Arena* arena = nullptr;  ///< If set, places the large results of operations on the CPU.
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

/// The current context, but for the CPU.
inline Context on_cpu() { return {.threads = current_context().threads}; }

/// The cores that this process may use.
int core_count();

/// The most threads that the current context may use: never more than the process has cores.
int thread_limit();

}  // namespace anybf16
