// This axpy has the same results as the documentation's. Only the copies tell the type of x.
// DEFINE: %{clang} = clang --target=spirv64 -cl-std=CL3.0 -S -emit-llvm %s -o %t.ll
// RUN: %{clang} -O1
// RUN: anybf16-legalize %t.ll -o %t.spv && run_axpy %t.spv | FileCheck %s
// RUN: anybf16-legalize %t.ll -o %t.spv --supports storage && run_axpy %t.spv | FileCheck %s

// CHECK:      5
// CHECK-NEXT: -1.25
// CHECK-NEXT: 260
// CHECK-NEXT: 3.67342e-40

__attribute__((overloadable)) event_t async_work_group_copy(local __bf16*, const global __bf16*, size_t, event_t);

kernel void axpy(__bf16 a, global const char* x, global __bf16* y) {
  local char staged[8] __attribute__((aligned(2)));
  event_t done = async_work_group_copy((local __bf16*)staged, (global const __bf16*)x, 4, 0);
  wait_group_events(1, &done);
  const size_t i = get_global_id(0);
  y[i] = a * ((local __bf16*)staged)[i] + y[i];
}
