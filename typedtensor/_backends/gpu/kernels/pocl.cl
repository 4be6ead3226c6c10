/* The built-in functions that the kernels call. PoCL 3.0 spends two thirds of a build on reading a megabyte of
 * such declarations, so it is told to skip those and is given these. */

#define BUILTIN __attribute__((overloadable))
#define PURE __attribute__((overloadable, const))

#define MATH(T)                                                                                              \
  PURE T fabs(T), PURE sqrt(T), PURE exp(T), PURE expm1(T), PURE log(T), PURE log1p(T), PURE sin(T);         \
  PURE T cos(T), PURE tanh(T), PURE erf(T), PURE floor(T), PURE ceil(T), PURE rint(T), PURE pow(T, T);       \
  PURE T fmod(T, T), PURE copysign(T, T), PURE fma(T, T, T);                                                 \
  BUILTIN T##16 vload16(size_t, const __global T*);                                                          \
  BUILTIN void vstore16(T##16, size_t, __private T*);

MATH(float)
MATH(double)

PURE size_t get_local_id(uint);
PURE size_t get_group_id(uint);
BUILTIN __attribute__((convergent)) void barrier(uint);

BUILTIN float vload_half(size_t, const __private half*);
BUILTIN void vstore_half_rte(float, size_t, __private half*);

BUILTIN int atomic_add(volatile __global int*, int);
BUILTIN int atomic_xchg(volatile __global int*, int);
BUILTIN uint atomic_cmpxchg(volatile __global uint*, uint, uint);
BUILTIN long atom_add(volatile __global long*, long);
BUILTIN ulong atom_cmpxchg(volatile __global ulong*, ulong, ulong);
