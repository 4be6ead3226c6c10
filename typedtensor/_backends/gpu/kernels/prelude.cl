/* The kernel dialect in OpenCL C 1.2. */

/* A product and a sum round separately, as on the other devices. Matrix products ask for fma by name. */
#pragma OPENCL FP_CONTRACT OFF

#define KERNEL __kernel __attribute__((reqd_work_group_size(BLOCK, 1, 1))) void NAME(PARAMETERS)
#define FN static inline
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define UNROLL _Pragma("unroll")
/* The next loop's turns do not read what other turns write, though an output may be an input too. */
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT
#endif

#define LOCAL_ID ((int)get_local_id(0))
#define BLOCK_ID get_group_id(0)
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)

typedef int i32;
typedef uint u32;
typedef long i64;
typedef ulong u64;
typedef uchar u8, b8;
typedef ushort f16, bf16;
typedef float f32;
#ifdef HAS_F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#endif

#define FLOAT_OF_BITS(bits) as_float(bits)
#define BITS_OF_FLOAT(value) as_uint(value)
#define INFINITE INFINITY
#define NOT_A_NUMBER NAN
#define SINGLE(function) function

FN f32 load_f16(f16 bits) { return vload_half(0, (const __private half*)&bits); }

FN f16 store_f16(f32 value) {
  f16 bits;
  vstore_half_rte(value, 0, (__private half*)&bits);
  return bits;
}

#define ATOMIC_SWAP(place, value) atomic_xchg(place, value)
#define atomic_add_i32 atomic_add

/* OpenCL has no atomic float sum: guess what is there, and try again with what was found until the guess is right. */
#define ATOMIC_FLOAT_SUM(T, BITS, AS_FLOAT, AS_BITS, SWAP_IF)                                 \
  FN void atomic_add_##T(GLOBAL T* place, T value) {                                          \
    BITS guess, found = 0;                                                                    \
    do {                                                                                      \
      guess = found;                                                                          \
      found = SWAP_IF((volatile GLOBAL BITS*)place, guess, AS_BITS(AS_FLOAT(guess) + value)); \
    } while (found != guess);                                                                 \
  }

ATOMIC_FLOAT_SUM(f32, u32, as_float, as_uint, atomic_cmpxchg)
#ifdef HAS_WIDE_ATOMICS
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define atomic_add_i64 atom_add
#ifdef HAS_F64
ATOMIC_FLOAT_SUM(f64, u64, as_double, as_ulong, atom_cmpxchg)
#endif
#endif
