; What SPIR-V lacks is rewritten whatever its element type, but only for LLVM's SPIR-V back end.
; RUN: anybf16-legalize %s -o %t.spv && spirv-val %t.spv
; RUN: anybf16-legalize %s -o - | FileCheck %s
; RUN: sed s/round.tonearest/round.upward/ %s | %refused - -o %t.spv | grep 'rounds only conversions'

@five = addrspace(1) global <5 x float> zeroinitializer

; CHECK: fadd <1 x float>
define spir_kernel void @odd(ptr addrspace(1) %p, ptr addrspace(1) %q) {
  %v = load <1 x float>, ptr addrspace(1) %p
  %sum = fadd <1 x float> %v, %v
  %pair = bitcast <1 x float> %sum to <2 x bfloat>
  store <2 x bfloat> %pair, ptr addrspace(1) %q
  store float 1.0, ptr addrspace(1) getelementptr (<5 x float>, ptr addrspace(1) @five, i64 0, i64 3)
  ret void
}

; CHECK: call float @llvm.experimental.constrained.sqrt
define spir_kernel void @strict(ptr addrspace(1) %p, i32 %n) strictfp {
  %x = call float @llvm.experimental.constrained.sitofp(i32 %n, metadata !"round.dynamic", metadata !"fpexcept.strict") strictfp
  %y = call float @llvm.experimental.constrained.sqrt(float %x, metadata !"round.tonearest", metadata !"fpexcept.strict") strictfp
  %m = call i32 @llvm.experimental.constrained.fptosi(float %y, metadata !"fpexcept.strict") strictfp
  store i32 %m, ptr addrspace(1) %p
  ret void
}

; CHECK: call <4 x i32> @llvm.masked.load
define spir_kernel void @masked(ptr addrspace(1) %p, <4 x i32> %v) {
  %mask = icmp slt <4 x i32> %v, zeroinitializer
  %r = call <4 x i32> @llvm.masked.load(ptr addrspace(1) align 4 %p, <4 x i1> %mask, <4 x i32> %v)
  store <4 x i32> %r, ptr addrspace(1) %p
  ret void
}
