/* The kernel dialect in CUDA C. NVRTC has no standard headers, so this includes none. */

#define KERNEL extern "C" __global__ void __launch_bounds__(BLOCK) NAME(PARAMETERS)
#define FN static __device__ inline
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define ALIGNED(bytes) __align__(bytes)
#define UNROLL _Pragma("unroll")
#define INDEPENDENT

#define LOCAL_ID ((int)threadIdx.x)
#define BLOCK_ID blockIdx.x
#define BARRIER() __syncthreads()
#define WARP 32
#define SHUFFLE_XOR(value, distance) __shfl_xor_sync(0xFFFFFFFFu, value, distance)

typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;
typedef unsigned char u8, b8;
typedef unsigned short f16, bf16;
typedef float f32;
typedef double f64;

#define FLOAT_OF_BITS(bits) __uint_as_float(bits)
#define BITS_OF_FLOAT(value) __float_as_uint(value)
#define INFINITE FLOAT_OF_BITS(0x7F800000u)
#define NOT_A_NUMBER FLOAT_OF_BITS(0x7FC00000u)
#define SINGLE(function) function##f

#ifdef __CUDACC__
FN f32 load_f16(f16 bits) {
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

FN f16 store_f16(f32 value) {
  f16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

#define ATOMIC_SWAP(place, value) atomicExch(place, value)
#define atomic_add_f32 atomicAdd
#define atomic_add_f64 atomicAdd
#define atomic_add_i32 atomicAdd
#define atomic_add_i64(place, value) atomicAdd((u64*)(place), (u64)(value))
