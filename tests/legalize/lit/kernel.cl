// Source as people write it, with and without optimisation and debug information.
// DEFINE: %{clang} = clang --target=spirv64 -cl-std=CL3.0 -S -emit-llvm %s -o %t.ll
// DEFINE: %{check} = anybf16-legalize %t.ll -o %t.spv && spirv-val %t.spv && \
// DEFINE:   anybf16-legalize %t.ll -o %t.spv --supports storage && spirv-val %t.spv
// RUN: %{clang} -O0 && %{check}
// RUN: %{clang} -O0 -g && %{check}
// RUN: %{clang} -O2 -g && %{check}

// The option to flush is implied by the function's attributes.
// RUN: %{clang} -O1 -fdenormal-fp-math=preserve-sign
// RUN: anybf16-legalize %t.ll -o %t.flushing.ll --flushes-denormals
// RUN: anybf16-legalize %t.ll -o - | diff - %t.flushing.ll

// RUN: %{clang} -O1 -g -DEXTERNAL
// RUN: %refused %t.ll -o %t.spv | FileCheck %s

typedef __bf16 bf16x4 __attribute__((ext_vector_type(4)));
typedef struct {
  __bf16 scale;
  int count;
} Settings;

constant __bf16 weights[3] = {0.25f, 0.5f, 0.25f};

__bf16 activation(__bf16 x);

kernel void smooth(Settings settings, global const bf16x4* in, global __bf16* out) {
  local __bf16 shared[64];
  const size_t i = get_local_id(0);
  const bf16x4 v = in[get_global_id(0)] * settings.scale;
  shared[i] = v.x > v.y ? v.z : -v.w;
  barrier(CLK_LOCAL_MEM_FENCE);
  __bf16 sum = 0;
  for (int k = 0; k < settings.count; ++k) sum += weights[k % 3] * shared[(i + k) % 64];
#ifdef EXTERNAL
  // CHECK: kernel.cl:[[@LINE+1]]: in function {{.*}}smooth': the external function 'activation'
  sum = activation(sum);
#endif
  out[get_global_id(0)] = __builtin_elementwise_tanh(sum) / (__bf16)settings.count;
}
