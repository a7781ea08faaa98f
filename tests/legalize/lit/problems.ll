; RUN: rm -f %t.spv
; RUN: %refused %s -o %t.spv | FileCheck %s
; RUN: test ! -e %t.spv
; RUN: not opt -load-pass-plugin %plugin -passes=anybf16-legalize -disable-output %s 2>&1 | FileCheck %s --check-prefix=PLUGIN

; PLUGIN: error: anybf16-legalize: cannot legalize this module
; PLUGIN: in function 'scalable'
; PLUGIN: in function 'atomic'

declare bfloat @mystery(bfloat)
declare bfloat @_Z6tgammaDF16b(bfloat)
declare float @_Z3dotDv2_DF16bS_(<2 x bfloat>, <2 x bfloat>)
declare bfloat @listed(bfloat)
; CHECK: 'listed': the external function 'listed' takes or returns bfloat
@functions = constant [1 x ptr] [ptr @listed]

define void @scalable(ptr %p) {
  ; CHECK: problems.ll:[[@LINE+1]]: in function 'scalable': a scalable vector
  %v = load <vscale x 8 x bfloat>, ptr %p
  ret void
}

define void @matrix() {
  ; CHECK: problems.ll:[[@LINE+1]]: in function 'matrix': a cooperative matrix
  %m = alloca target("spirv.CooperativeMatrixKHR", bfloat, 3, 16, 16, 0)
  ret void
}

define void @calls(bfloat %x, <2 x bfloat> %v) {
  ; CHECK: problems.ll:[[@LINE+1]]: in function 'calls': the external function 'mystery'
  %a = call bfloat @mystery(bfloat %x)
  ; CHECK: problems.ll:[[@LINE+1]]: in function 'calls': the external function '_Z6tgamma
  %unlisted = call bfloat @_Z6tgammaDF16b(bfloat %x)
  ; CHECK: problems.ll:[[@LINE+1]]: in function 'calls': the external function '_Z3dot
  %other_signature = call float @_Z3dotDv2_DF16bS_(<2 x bfloat> %v, <2 x bfloat> %v)
  ; CHECK: problems.ll:[[@LINE+1]]: in function 'calls': inline assembly
  call void asm sideeffect "", "r"(bfloat %x)
  ; CHECK: problems.ll:[[@LINE+1]]: in function 'calls': llvm.sincospi is not supported
  %b = call {bfloat, bfloat} @llvm.sincospi(bfloat %x)
  ; CHECK: problems.ll:[[@LINE+1]]: in function 'calls': llvm.vector.reverse is not supported
  %c = call <2 x bfloat> @llvm.vector.reverse(<2 x bfloat> %v)
  ret void
}

define bfloat @upward(bfloat %x) strictfp {
  ; CHECK: problems.ll:[[@LINE+1]]: in function 'upward': only conversions to bfloat can round
  %r = call bfloat @llvm.experimental.constrained.fadd(bfloat %x, bfloat %x, metadata !"round.upward", metadata !"fpexcept.ignore") strictfp
  ret bfloat %r
}

define void @atomic(ptr %p, <8 x bfloat> %v) {
  ; CHECK: problems.ll:[[@LINE+1]]: in function 'atomic': an atomic operation on bfloat must fit
  %old = atomicrmw fadd ptr %p, <8 x bfloat> %v monotonic
  ret void
}
