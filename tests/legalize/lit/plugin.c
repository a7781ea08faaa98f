// RUN: clang --target=aarch64-linux-gnu -O2 -fpass-plugin=%plugin -S -emit-llvm %s -o - | FileCheck %s --check-prefix=NONE
// RUN: clang --target=aarch64-linux-gnu -O0 -fpass-plugin=%plugin -S -emit-llvm %s -o - | FileCheck %s --check-prefix=NONE
// RUN: clang --target=aarch64-linux-gnu -O2 -fpass-plugin=%plugin -mllvm -anybf16-options=supports=storage -S -emit-llvm %s -o - | FileCheck %s --check-prefix=STORAGE
// RUN: clang --target=spirv64 -O2 -fpass-plugin=%plugin -c %s -o %t.spv && spirv-val %t.spv

// RUN: clang --target=aarch64-linux-gnu -O1 -c -emit-llvm %s -o %t.bc
// DEFINE: %{opt} = opt -load-pass-plugin %plugin -S %t.bc
// RUN: %{opt} -passes=anybf16-legalize | FileCheck %s --check-prefix=NONE
// RUN: %{opt} -passes='anybf16-legalize<supports=storage;no-fp64;flushes-denormals>' | FileCheck %s --check-prefixes=STORAGE,FLUSHES
// RUN: not %{opt} -passes='anybf16-legalize<supports=some>' 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// A CPU that has the type can pass it to code that the pass never sees.
// RUN: clang --target=aarch64-linux-gnu -DEXTERNAL -fpass-plugin=%plugin -mllvm -anybf16-options=supports=storage -c %s -o %t.o
// RUN: not clang --target=spirv64 -DEXTERNAL -fpass-plugin=%plugin -c %s -o %t.spv 2>&1 | FileCheck %s --check-prefix=REFUSED

// NONE:        define {{.*}}i16 @scale(i16 {{.*}}, double
// NONE-NOT:    bfloat
// STORAGE:     define {{.*}}bfloat @scale(bfloat {{.*}}, double
// STORAGE-NOT: fptrunc
// FLUSHES:     "denormal-fp-math-f32"="dynamic,dynamic"
// UNKNOWN:     unknown parameter 'supports=some'
// REFUSED:     in function 'scale': the external function 'elsewhere'
// REFUSED-NOT: LLVM ERROR

__bf16 elsewhere(__bf16 x);

__bf16 scale(__bf16 x, double factor) {
#ifdef EXTERNAL
  x = elsewhere(x);
#endif
  return x * (__bf16)factor;
}
