; SPIR-V has neither a dynamic rounding mode nor exception flags. A CPU has both.
; RUN: anybf16-legalize %s -o %t.spv && spirv-val %t.spv
; RUN: opt -mtriple=aarch64-linux-gnu %s -o %t.bc
; RUN: %refused %t.bc -o - | FileCheck %s

; CHECK: cannot follow the dynamic rounding mode
; CHECK: cannot raise floating-point exceptions
define i1 @f(bfloat %x) strictfp {
  %y = call bfloat @llvm.experimental.constrained.fmul(bfloat %x, bfloat %x, metadata !"round.dynamic", metadata !"fpexcept.ignore") strictfp
  %r = call i1 @llvm.experimental.constrained.fcmps(bfloat %x, bfloat %y, metadata !"olt", metadata !"fpexcept.strict") strictfp
  ret i1 %r
}
