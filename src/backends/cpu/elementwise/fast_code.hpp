#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/elementwise/tables.hpp"
#include "backends/cpu/elementwise/tile_program.hpp"

namespace anybf16::cpu {

/// A program's code with the CPU's own shortcuts, which change no bit. Each instruction keeps its
/// slot.
class FastCode {
 public:
  /// For a run on `count` elements.
  FastCode(const Program& program, std::int64_t count);

  Code code() const { return rewritten_.empty() ? program_.code() : rewritten_; }

 private:
  void replace(int slot, const Instruction& step);
  void join_affine_steps();
  void look_up_costly_parts(std::int64_t count);

  const Program& program_;
  std::vector<Instruction> rewritten_;
  std::vector<std::shared_ptr<const Table>> tables_;
};

}  // namespace anybf16::cpu
