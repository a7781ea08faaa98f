; RUN: anybf16-legalize %s -o - | FileCheck %s --implicit-check-not=bfloat --implicit-check-not=5116
; RUN: anybf16-legalize %s -o %t.spv && spirv-val %t.spv
; RUN: anybf16-legalize %s -o %t.spv --supports storage && spirv-val %t.spv

; The mode DenormFlushToZero for 32 bits implies the option to flush, and RoundingModeRTZ is refused.
; RUN: sed 's/i32 4459/i32 4460/' %s | anybf16-legalize - -o - | grep denormal-fp-math
; RUN: sed 's/i32 4459/i32 4463/' %s | %refused - -o - | grep RoundingModeRTZ

source_filename = "metadata"
target triple = "spirv64"

@count = addrspace(1) global i32 0, !on.variable !10

; CHECK: define spir_kernel void @twice({{.*}} !kernel_arg_type ![[TYPES:[0-9]+]]
define spir_kernel void @twice(bfloat %x, ptr addrspace(1) %p, ptr addrspace(1) %q) !kernel_arg_type !5 !vec_type_hint !6 !on.function !11 {
  %y = fadd bfloat %x, %x
  store bfloat %y, ptr addrspace(1) %p, !on.instruction !12
  ret void
}

; FPFastMathDefault goes for the type that is gone, and loses its flags for the lane code's float.
; CHECK:     !spirv.ExecutionMode = !{![[FLOAT:[0-9]+]], ![[DOUBLE:[0-9]+]], !{{[0-9]+}}}
; CHECK-DAG: ![[FLOAT]] = !{ptr @twice, i32 6028, float poison, i32 0}
; CHECK-DAG: ![[DOUBLE]] = !{ptr @twice, i32 6028, double poison, i32 3}
; CHECK-DAG: ![[TYPES]] = !{!"ushort", !"ushort*", !"my__bf16*"}
; CHECK-DAG: !{i16 16256}
; CHECK-DAG: distinct !{!{{[0-9]+}}, <2 x i16> splat (i16 16384)}
; CHECK-DAG: !{{[{][{]}} i32, i16 } { i32 1, i16 16448 }}
; CHECK-DAG: !{i16 16512}
!spirv.ExecutionMode = !{!0, !1, !2, !3}
!spirv.Extension = !{!4}
!spirv.Capability = !{!7}
!in.list = !{!13}
!0 = !{ptr @twice, i32 6028, bfloat poison, i32 3}
!1 = !{ptr @twice, i32 6028, float poison, i32 3}
!2 = !{ptr @twice, i32 6028, double poison, i32 3}
!3 = !{ptr @twice, i32 4459, i32 32}
!4 = !{!"SPV_KHR_bfloat16"}
!5 = !{!"bfloat", !"__bf16*", !"my__bf16*"}
!6 = !{bfloat poison, i32 0}
!7 = !{i32 5116}
!10 = !{bfloat 1.0}
!11 = distinct !{!11, <2 x bfloat> splat (bfloat 2.0)}
!12 = !{{i32, bfloat} {i32 1, bfloat 3.0}}
!13 = !{!14}
!14 = !{bfloat 4.0}
