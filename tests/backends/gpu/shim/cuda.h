// What NVRTC provides without any header, for g++. It includes nothing, so that a kernel builds quickly.

#define __global__
#define __device__
#define __shared__ static  // blocks run one at a time
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))

extern "C" {
extern struct Index { unsigned x; } threadIdx, blockIdx;
void __syncthreads();
unsigned long long shuffle_xor(unsigned mask, unsigned long long bits, int distance);

#define MATH(name) float name##f(float); double name(double);
MATH(fabs) MATH(sqrt) MATH(exp) MATH(expm1) MATH(log) MATH(log1p) MATH(sin) MATH(cos) MATH(tanh) MATH(erf)
MATH(floor) MATH(ceil) MATH(rint)
#undef MATH
#define MATH(name) float name##f(float, float); double name(double, double);
MATH(pow) MATH(fmod) MATH(copysign)
#undef MATH
float fmaf(float, float, float);
double fma(double, double, double);

// The prelude has these two in PTX.
float load_f16(unsigned short bits);
unsigned short store_f16(float value);
}

static inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }

template <class T> static T __shfl_xor_sync(unsigned mask, T value, int distance) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = shuffle_xor(mask, bits, distance);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

// Threads take turns only at barriers and shuffles, so a plain update is atomic.
template <class T> static T atomicAdd(T* place, T value) {
  const T old = *place;
  *place = old + value;
  return old;
}

template <class T> static T atomicExch(T* place, T value) {
  const T old = *place;
  *place = value;
  return old;
}
