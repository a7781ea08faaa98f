// Built-ins as Clang mangles them. This axpy has the same results as the documentation's.
// DEFINE: %{clang} = clang -cl-std=CL3.0 -S -emit-llvm %s -o %t.ll
// DEFINE: %{run} = anybf16-legalize %t.ll -o %t.spv && run_axpy %t.spv | FileCheck %s
// RUN: %{clang} --target=spirv64 -O0 && %{run}
// RUN: %{clang} --target=spirv64 -O2 && %{run}
// RUN: anybf16-legalize %t.ll -o - | FileCheck %s --check-prefix=ORDER

// OpenCL C for another target has the same built-ins. In any other language they are the program's.
// RUN: %{clang} --target=nvptx64 -O1 && anybf16-legalize %t.ll -o %t.bc
// RUN: grep -v '^!opencl' %t.ll | %refused - -o - | grep 'external function ._Z3dot'

// CHECK:      5
// CHECK-NEXT: -1.25
// CHECK-NEXT: 260
// CHECK-NEXT: 3.67342e-40

// ORDER: cmpxchg {{.*}} syncscope("workgroup") release monotonic

typedef __bf16 bf16x2 __attribute__((ext_vector_type(2)));
#define BUILTIN __attribute__((overloadable))
bf16x2 BUILTIN vload2(size_t, const private __bf16*);
__bf16 BUILTIN dot(bf16x2, bf16x2);
__bf16 BUILTIN atomic_fetch_add_explicit(volatile global __bf16*, __bf16, memory_order, memory_scope);

kernel void axpy(__bf16 a, global const __bf16* x, global __bf16* y) {
  const size_t i = get_global_id(0);
  const __bf16 pairs[] = {a, 0, x[i], 1};
  const __bf16 product = dot(vload2(0, pairs), vload2(1, pairs));
  atomic_fetch_add_explicit(y + i, product, memory_order_release, memory_scope_work_group);
}
