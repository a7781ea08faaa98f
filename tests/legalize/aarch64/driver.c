// Feeds pairs of vectors from standard input to ties.ll. It calls Linux directly, so that the test
// needs no C library for AArch64.

enum { sys_read = 63, sys_write = 64, sys_exit = 93 };

void add8(const void* a, const void* b, void* out);

static long linux_call(long number, long first, void* second, long third) {
  register long x8 __asm__("x8") = number;
  register long x0 __asm__("x0") = first;
  register void* x1 __asm__("x1") = second;
  register long x2 __asm__("x2") = third;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
  return x0;
}

void _start(void) {
  unsigned short pair[2][8];
  unsigned short result[8];
  while (linux_call(sys_read, 0, pair, sizeof pair) == sizeof pair) {
    add8(pair[0], pair[1], result);
    linux_call(sys_write, 1, result, sizeof result);
  }
  linux_call(sys_exit, 0, 0, 0);
}
