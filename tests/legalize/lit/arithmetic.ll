; RUN: anybf16-legalize %s -o - | FileCheck %s --check-prefixes=CHECK,NONE,WIDE --implicit-check-not=bfloat --implicit-check-not=double
; RUN: anybf16-legalize %s -o - --supports storage | FileCheck %s --check-prefixes=CHECK,STORAGE,WIDE
; RUN: anybf16-legalize %s -o - --supports arithmetic | FileCheck %s --check-prefixes=CHECK,NATIVE
; RUN: anybf16-legalize %s -o - --supports storage | opt -O2 -S | FileCheck %s --check-prefix=OPTIMISED

; OPTIMISED-NOT: {{= (fadd|fmul|fneg|fcmp [a-z]+|fpext) (<4 x )?bfloat|fptrunc|@llvm.*bf16}}

source_filename = "arithmetic"
target triple = "spirv64"

; Vector arithmetic stays vector code, and loses its fast-math flags.
; NONE-LABEL:    define <4 x i16> @add(<4 x i16> %a, <4 x i16> %b)
; STORAGE-LABEL: define <4 x bfloat> @add(<4 x bfloat> %a, <4 x bfloat> %b)
; STORAGE:       fadd <4 x float> {{.*}}, splat (float 6.553600e+04)
; WIDE:          shl <4 x i32> {{.*}}, splat (i32 16)
; WIDE:          fadd <4 x float>
; WIDE:          add <4 x i32> {{.*}}, splat (i32 32767)
; WIDE:          select <4 x i1> {{.*}}, <4 x i16> splat (i16 32704)
; NATIVE-LABEL:  @add(
; NATIVE-NEXT:   %r = fadd fast <4 x bfloat> %a, %b
define <4 x bfloat> @add(<4 x bfloat> %a, <4 x bfloat> %b) {
  %r = fadd fast <4 x bfloat> %a, %b
  ret <4 x bfloat> %r
}

; Sign operations touch one bit.
; CHECK-LABEL: @signs(
; NONE-NEXT:   %n = xor i16 %a, -32768
; NONE-NEXT:   %r = and i16 %n, 32767
; NONE-NEXT:   ret i16 %r
; NATIVE-NEXT: %n = fneg bfloat %a
define bfloat @signs(bfloat %a) {
  %n = fneg bfloat %a
  %r = call bfloat @llvm.fabs(bfloat %n)
  ret bfloat %r
}

; CHECK-LABEL: @compare(
; WIDE:        %r = fcmp ult float
; NATIVE-NEXT: %r = fcmp ult bfloat %a, %b
define i1 @compare(bfloat %a, bfloat %b) {
  %r = fcmp ult bfloat %a, %b
  ret i1 %r
}

; CHECK-LABEL: @fused_or_not(
; WIDE:        call spir_func i16 @anybf16.multiply_then_add(
; NATIVE:      [[PRODUCT:%.*]] = fmul bfloat %a, %b
; NATIVE:      fadd bfloat [[PRODUCT]], %c
; CHECK:       call spir_func i16 @anybf16.fma(
define bfloat @fused_or_not(bfloat %a, bfloat %b, bfloat %c) {
  %x = call bfloat @llvm.fmuladd(bfloat %a, bfloat %b, bfloat %c)
  %r = call bfloat @llvm.fma(bfloat %a, bfloat %b, bfloat %x)
  ret bfloat %r
}

; In every mode a wide integer rounds once, and math comes from the lane code.
; CHECK-LABEL: @math(
; CHECK:       [[ODD:%.*]] = call spir_func float @anybf16.odd_from_i64(i64 %n)
; CHECK:       call spir_func i16 @anybf16.tonearest(float [[ODD]])
; CHECK:       call spir_func i16 @anybf16.sin(
; CHECK-NOT:   anybf16.cos
define bfloat @math(i64 %n) {
  %x = sitofp i64 %n to bfloat
  %pair = call {bfloat, bfloat} @llvm.sincos(bfloat %x)
  %r = extractvalue {bfloat, bfloat} %pair, 0
  ret bfloat %r
}

; An ordered sum rounds at each step.
; CHECK-LABEL:    @sum(
; WIDE-COUNT-4:   call spir_func i16 @anybf16.add(
; NATIVE-COUNT-4: fadd bfloat
define bfloat @sum(bfloat %start, <4 x bfloat> %v) {
  %r = call bfloat @llvm.vector.reduce.fadd(bfloat %start, <4 x bfloat> %v)
  ret bfloat %r
}

; CHECK: define internal spir_func i16 @anybf16.sin(
