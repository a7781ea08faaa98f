; RUN: anybf16-legalize %s -o - | FileCheck %s --implicit-check-not='{{<(1|5|32) x}}'
; RUN: anybf16-legalize %s -o %t.spv && spirv-val %t.spv
; RUN: anybf16-legalize %s -o %t.spv --supports storage && spirv-val %t.spv

source_filename = "odd_vectors"
target triple = "spirv64"

; CHECK: @five = addrspace(2) constant <8 x i16> <i16 16256, i16 16256, i16 16256, i16 16256, i16 16256, i16 0, i16 0, i16 0>, align 16
@five = addrspace(2) constant <5 x bfloat> splat (bfloat 1.0)

; The stride and the argument's size stay, and only five elements are written.
; CHECK-LABEL:   @store(<8 x i16> %v,
; CHECK:         getelementptr <8 x i16>, ptr addrspace(1) %p, i64 %i
; CHECK-COUNT-5: store i16
; CHECK-NEXT:    ret void
define spir_kernel void @store(<5 x bfloat> %v, ptr addrspace(1) %p, i64 %i) {
  %at = getelementptr <5 x bfloat>, ptr addrspace(1) %p, i64 %i
  %ones = load <5 x bfloat>, ptr addrspace(2) @five
  %sum = fadd <5 x bfloat> %v, %ones
  store <5 x bfloat> %sum, ptr addrspace(1) %at
  ret void
}

; CHECK-LABEL: i16 @one(i16 %v)
define spir_func i16 @one(<1 x bfloat> %v) {
  %bits = bitcast <1 x bfloat> %v to i16
  ret i16 %bits
}

; CHECK-LABEL: [2 x <16 x i16>] @many([2 x <16 x i16>] %v, i32 %i,
define spir_func <32 x bfloat> @many(<32 x bfloat> %v, i32 %i, ptr %mask) {
  %positive = fcmp ogt <32 x bfloat> %v, zeroinitializer
  %bits = bitcast <32 x i1> %positive to i32
  store i32 %bits, ptr %mask
  %r = insertelement <32 x bfloat> %v, bfloat 1.0, i32 %i
  ret <32 x bfloat> %r
}

; The vectors of other types that go with them are split too.
; CHECK-LABEL: float @wide_sum(<8 x i16> %v)
define spir_func float @wide_sum(<5 x bfloat> %v) {
  %wide = fpext <5 x bfloat> %v to <5 x float>
  %r = call float @llvm.vector.reduce.fadd(float 0.0, <5 x float> %wide)
  ret float %r
}

; CHECK-LABEL: @past_the_end(
; CHECK-NEXT:  ret i16 poison
define spir_func bfloat @past_the_end(<32 x bfloat> %v) {
  %r = extractelement <32 x bfloat> %v, i32 99
  ret bfloat %r
}
