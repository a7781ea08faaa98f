// What a compiled module and the driver know of each other. Every kernel is compiled with this
// file, so it includes nothing.
#pragma once

namespace stand_in {

using Word = unsigned long;

/// A module exports one for each kernel, as stand_in_kernel_NAME.
struct Kernel {
  void (*call)(const Word* arguments);
  int parameters;
  const bool* is_pointer;
  int max_threads;
  /// The module's __shared__ variables. Null if it has none.
  char* shared;
  char* shared_end;
};

/// Grids and blocks have one axis.
struct Index {
  unsigned x;
};

[[gnu::const]] Index thread_index();
[[gnu::const]] Index block_index();
void barrier();
/// griddepcontrol.wait.
void await_previous();

// The instructions that inline PTX may use. Each is named after its opcode.
void add_f16(unsigned short& result, unsigned short a, unsigned short b);
void cvt_rn_bf16_f32(unsigned short& result, float x);
void fma_rn_bf16(unsigned short& result, unsigned short a, unsigned short b, unsigned short c);

}  // namespace stand_in
