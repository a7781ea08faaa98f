; RUN: anybf16-legalize %s -o %t.ll
; RUN: FileCheck %s --input-file %t.ll --implicit-check-not=bfloat --implicit-check-not=nofpclass --implicit-check-not=vec_type_hint
; A second run finds nothing to do.
; RUN: anybf16-legalize %t.ll -o - | tail -n +2 | diff - <(tail -n +2 %t.ll)

source_filename = "no_type_left"
target triple = "x86_64-unknown-linux-gnu"

; CHECK: %Pair = type { i8, [2 x i16] }
%Pair = type { i8, [2 x bfloat] }

; CHECK: @table = constant [3 x i16] [i16 16256, i16 -32768, i16 32641], align 2
; CHECK: @pair = global %Pair { i8 1, [2 x i16] [i16 16384, i16 undef] }
; CHECK: @vector = global <2 x i16> splat (i16 16256)
; CHECK: @elsewhere = external global i16
; CHECK: @second = global ptr getelementptr (i16, ptr @table, i64 1)
; CHECK: @other_name = alias [3 x i16], ptr @table
@table = constant [3 x bfloat] [bfloat 1.0, bfloat -0.0, bfloat 0xR7F81]
@pair = global %Pair { i8 1, [2 x bfloat] [bfloat 2.0, bfloat undef] }
@vector = global <2 x bfloat> splat (bfloat 1.0)
@elsewhere = external global bfloat
@second = global ptr getelementptr (bfloat, ptr @table, i64 1)
@other_name = alias [3 x bfloat], ptr @table

declare bfloat @never_called(bfloat)

; CHECK-LABEL: define noundef i16 @moves(i1 %c, i16 %x, ptr byval(%Pair) %p, ptr %callback)
; CHECK:       #dbg_value(i16 %x,
; CHECK:       #dbg_value(i16 16256,
; CHECK:       alloca [4 x i16], align 2
; CHECK:       getelementptr %Pair, ptr %p, i32 0, i32 1
; CHECK:       load <2 x i16>
; CHECK:       shufflevector <2 x i16> %v, <2 x i16> <i16 16384, i16 poison>
; CHECK:       call void @llvm.masked.store.v2i16.p0(<2 x i16> %w
; CHECK:       select i1 %c, i16 %x, i16 16256
; CHECK:       call i16 %callback(i16 %s, ptr byval(%Pair) %p)
; CHECK:       phi i16 [ %x, %entry ], [ %called, %call ]
define noundef nofpclass(nan) bfloat @moves(i1 %c, bfloat nofpclass(inf) %x, ptr byval(%Pair) %p, ptr %callback) !dbg !5 {
entry:
  #dbg_value(bfloat %x, !6, !DIExpression(), !7)
  #dbg_value(bfloat 1.0, !6, !DIExpression(), !7)
  %slot = alloca [4 x bfloat]
  %field = getelementptr %Pair, ptr %p, i32 0, i32 1
  %v = load <2 x bfloat>, ptr %field, align 2
  %w = shufflevector <2 x bfloat> %v, <2 x bfloat> <bfloat 2.0, bfloat poison>, <2 x i32> <i32 1, i32 2>
  call void @llvm.masked.store.v2bf16.p0(<2 x bfloat> %w, ptr align 2 %slot, <2 x i1> <i1 true, i1 false>)
  %s = select nnan i1 %c, bfloat %x, bfloat 1.0
  br i1 %c, label %call, label %done
call:
  %called = call fast nofpclass(nan) bfloat %callback(bfloat nofpclass(nan) %s, ptr byval(%Pair) %p), !dbg !7
  br label %done
done:
  %r = phi nsz bfloat [ %x, %entry ], [ %called, %call ]
  ret bfloat %r
}

; CHECK: define void @kernel(i16 %a, ptr %x) !kernel_arg_type ![[TYPES:[0-9]+]]
; CHECK: ![[TYPES]] = !{!"ushort", !"ushort*"}
define void @kernel(bfloat %a, ptr %x) !kernel_arg_type !0 !vec_type_hint !1 {
  store volatile bfloat %a, ptr %x
  ret void
}

!llvm.dbg.cu = !{!2}
!llvm.module.flags = !{!4}
!0 = !{!"__bf16", !"__bf16*"}
!1 = !{bfloat poison, i32 0}
!2 = distinct !DICompileUnit(language: DW_LANG_C11, file: !3, emissionKind: FullDebug)
!3 = !DIFile(filename: "moves.c", directory: "")
!4 = !{i32 2, !"Debug Info Version", i32 3}
!5 = distinct !DISubprogram(name: "moves", file: !3, unit: !2, spFlags: DISPFlagDefinition)
!6 = !DILocalVariable(name: "x", scope: !5)
!7 = !DILocation(line: 1, scope: !5)
