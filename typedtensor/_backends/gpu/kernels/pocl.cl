/* The built-in functions that the kernels call. PoCL 3.0 spends two thirds of a build on reading a megabyte of
 * such declarations, so it is told to skip those and is given these. */

#define BUILTIN __attribute__((overloadable))
#define PURE __attribute__((overloadable, const))

#define UNARY(name) PURE float name(float); PURE double name(double);
#define BINARY(name) PURE float name(float, float); PURE double name(double, double);

UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tanh) UNARY(erf)
UNARY(floor) UNARY(ceil) UNARY(rint)
BINARY(pow) BINARY(fmod) BINARY(copysign)
PURE float fma(float, float, float);
PURE double fma(double, double, double);

/* These are one instruction each. PoCL's own are calls, which keep a loop from being vectorised. */
#undef sqrt
#undef fabs
static inline BUILTIN float sqrt(float x) { return __builtin_sqrtf(x); }
static inline BUILTIN double sqrt(double x) { return __builtin_sqrt(x); }
static inline BUILTIN float fabs(float x) { return __builtin_fabsf(x); }
static inline BUILTIN double fabs(double x) { return __builtin_fabs(x); }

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
