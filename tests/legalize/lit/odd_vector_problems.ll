; RUN: %refused %s -o - | FileCheck %s

%Padded = type { i8, <32 x bfloat> }
@padded = addrspace(1) global %Padded zeroinitializer

; CHECK: in function 'indivisible': this load cannot be split
; CHECK: the layout of %Padded depends on the alignment
define <5 x bfloat> @indivisible(ptr %p) {
  %v = load volatile <5 x bfloat>, ptr %p
  ret <5 x bfloat> %v
}
