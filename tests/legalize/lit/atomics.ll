; RUN: anybf16-legalize %s -o - | FileCheck %s
; RUN: anybf16-legalize %s -o %t.spv && spirv-val %t.spv
; RUN: opt -mtriple=aarch64-linux-gnu %s | anybf16-legalize - -o - | FileCheck %s --check-prefix=CPU

; CHECK-LABEL: @add(
; CHECK:       [[OFFSET:%.*]] = and i64 {{.*}}, 2
; CHECK:       [[BACK:%.*]] = sub i64 0, [[OFFSET]]
; CHECK:       [[WORD:%.*]] = getelementptr i8, ptr addrspace(1) %p, i64 [[BACK]]
; CHECK:       atomic.try:
; CHECK:       @anybf16.add(
; CHECK:       cmpxchg volatile ptr addrspace(1) [[WORD]], i32 {{.*}} syncscope("workgroup") acq_rel acquire, align 4
; CHECK:       br i1 {{.*}}, label %atomic.done, label %atomic.try
; CPU:         cmpxchg volatile ptr addrspace(1) %p, i16
define spir_kernel void @add(ptr addrspace(1) %p, bfloat %x) {
  %old = atomicrmw volatile fadd ptr addrspace(1) %p, bfloat %x syncscope("workgroup") acq_rel
  ret void
}

; A pair fills its word.
; CHECK-LABEL: @pair(
; CHECK:       cmpxchg ptr addrspace(3) %p, i32
define spir_kernel void @pair(ptr addrspace(3) %p, <2 x bfloat> %x) {
  %old = atomicrmw fmax ptr addrspace(3) %p, <2 x bfloat> %x monotonic
  ret void
}

; CHECK-LABEL: @copy(
; CHECK:       atomicrmw or ptr addrspace(1) {{.*}}, i32 0 monotonic
; CHECK:       cmpxchg {{.*}} release monotonic
; CPU:         load atomic i16
; CPU:         store atomic i16
define spir_kernel void @copy(ptr addrspace(1) %p, ptr addrspace(1) %q) {
  %x = load atomic bfloat, ptr addrspace(1) %p unordered, align 2
  store atomic bfloat %x, ptr addrspace(1) %q release, align 2
  ret void
}
