// What NVRTC builds in, for the host's compiler. A standard header would triple a kernel's build
// time, so there is none.
#include "kernel.hpp"

#define __CUDACC_RTC__ 1
#define __shared__ static __attribute__((section("stand_in_shared")))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads stand_in::barrier
#define threadIdx stand_in::thread_index()
#define blockIdx stand_in::block_index()

#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __float_as_int(x) __builtin_bit_cast(int, (float)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))
#define __umulhi(a, b) ((unsigned)((unsigned long)(a) * (b) >> 32))

template <class T>
static T min(T a, T b) {
  return a < b ? a : b;
}
template <class T>
static T max(T a, T b) {
  return a < b ? b : a;
}

#define UNARY(name)                                                    \
  static inline float name(float x) { return __builtin_##name##f(x); } \
  static inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name) \
  static inline double name(double a, double b) { return __builtin_##name(a, b); }
// clang-format off
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(cbrt) UNARY(ceil)
UNARY(cos) UNARY(cosh) UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(exp10) UNARY(exp2) UNARY(expm1)
UNARY(fabs) UNARY(floor) UNARY(log) UNARY(log10) UNARY(log1p) UNARY(log2) UNARY(rint) UNARY(round)
UNARY(sin) UNARY(sinh) UNARY(sqrt) UNARY(tan) UNARY(tanh) UNARY(trunc)
BINARY(atan2) BINARY(copysign) BINARY(fmod) BINARY(hypot) BINARY(nextafter) BINARY(pow)
BINARY(remainder)
// clang-format on
#undef UNARY
#undef BINARY
                    static inline float fma(float a, float b, float c) {
  return __builtin_fmaf(a, b, c);
}
static inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
static inline bool isnan(double x) { return __builtin_isnan(x); }
static inline bool signbit(double x) { return __builtin_signbit(x); }

// The linker defines these if the section exists.
extern char __start_stand_in_shared[] __attribute__((weak, visibility("hidden")));
extern char __stop_stand_in_shared[] __attribute__((weak, visibility("hidden")));

namespace stand_in {

template <class T>
constexpr bool is_pointer = false;
template <class T>
constexpr bool is_pointer<T*> = true;

template <auto kernel, class... Parameters>
struct Entry {
  static_assert(((sizeof(Parameters) == sizeof(Word)) && ...), "only 64-bit parameters are known");
  static constexpr bool pointers[] = {is_pointer<Parameters>...};

  [[gnu::no_sanitize("thread", "alignment")]] static void call(const Word* arguments) {
    // Braces evaluate from left to right, and a call's parentheses do not.
    struct Call {
      [[gnu::noinline]] Call(Parameters... values) { kernel(values...); }
    };
    Call{(Parameters)*arguments++...};
  }
};

template <auto kernel, class... Parameters>
constexpr Kernel describe(void (*)(Parameters...), int max_threads, int /*min_blocks*/ = 0) {
  using Own = Entry<kernel, Parameters...>;
  return {Own::call,   sizeof...(Parameters),   Own::pointers,
          max_threads, __start_stand_in_shared, __stop_stand_in_shared};
}

}  // namespace stand_in
