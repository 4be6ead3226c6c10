/* What scalar.h needs from a back end, and then scalar.h itself.
 *
 * Those that are written out have no branch and call nothing, so that a loop over them vectorises without -ffast-math.
 * Their polynomials are minimax fits on the ranges given.
 */
#pragma once
#include "types.h"

#define HAS_F64
#define INFINITE __builtin_inff()
#define NOT_A_NUMBER __builtin_nanf("")

/* Contraction is off, so that a formula rounds as NumPy does. Polynomials ask for it by name. */
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
#define MUL_ADD(a, b, c) __builtin_fmaf(a, b, c)
#define WIDE_MUL_ADD(a, b, c) __builtin_fma(a, b, c)
#else
#define MUL_ADD(a, b, c) ((a) * (b) + (c))
#define WIDE_MUL_ADD MUL_ADD
#endif

FN u32 bits_of(f32 x) { return (union { f32 real; u32 bits; }){.real = x}.bits; }
FN f32 from_bits(u32 x) { return (union { f32 real; u32 bits; }){.bits = x}.real; }

FN f32 load_bf16(bf16 x) { return from_bits((u32)x << 16); }

FN bf16 store_bf16(f32 x) {
  u32 bits = bits_of(x);
  return x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

FN f32 load_f16(f16 x) {
  i32 size = x & 0x7FFF;
  u32 normal = ((u32)size << 13) + (size >= 0x7C00 ? 224u << 23 : 112u << 23);
  return from_bits((size < 0x400 ? bits_of(size * 0x1p-24f) : normal) | (u32)(x & 0x8000) << 16);
}

FN f16 store_f16(f32 x) {
  f32 size = __builtin_fabsf(x);
  u32 bits = bits_of(size);
  u32 normal = (bits - (112u << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
  u32 subnormal = bits_of(size + 0.5f) - bits_of(0.5f); /* floats near 0.5 are as far apart as subnormal halves */
  u32 half = size != size ? 0x7E00 : size >= 65520.0f ? 0x7C00 : size < 0x1p-14f ? subnormal : normal;
  return half | (bits_of(x) >> 16 & 0x8000);
}

#define BUILTIN(name) FN f64 name##_f64(f64 x) { return __builtin_##name(x); }
#define BUILTINS(name) BUILTIN(name) FN f32 name##_f32(f32 x) { return __builtin_##name##f(x); }
#define BINARY_BUILTIN(name) FN f64 name##_f64(f64 a, f64 b) { return __builtin_##name(a, b); }

BUILTIN(sin) BUILTIN(cos) BUILTIN(erf)
BUILTINS(sqrt) BUILTINS(floor) BUILTINS(ceil) BUILTINS(rint)
BINARY_BUILTIN(pow) BINARY_BUILTIN(fmod) BINARY_BUILTIN(copysign)
FN f32 copysign_f32(f32 a, f32 b) { return __builtin_copysignf(a, b); }
FN f64 abs_f64(f64 x) { return __builtin_fabs(x); }
FN f32 abs_f32(f32 x) { return __builtin_fabsf(x); }

/* Splits x into n * log(2) + r with |r| <= log(2) / 2, and returns exp(r) - 1. */
FN f32 reduced_expm1(f32 x, i32 *n) {
  const f32 rounder = 0x1.8p23f; /* adding it leaves a whole number in the low bits */
  f32 shifted = MUL_ADD(x, 1.44269504f, rounder);
  f32 whole = shifted - rounder;
  f32 r = MUL_ADD(whole, 2.12194440e-4f, MUL_ADD(whole, -0.693359375f, x));
  f32 square = r * r;
  f32 p = MUL_ADD(MUL_ADD(0.00139464543f, square, MUL_ADD(0.00836658943f, r, 0.0416662805f)), square,
                  MUL_ADD(0.166665435f, r, 0.5f));
  *n = (i32)(bits_of(shifted) - bits_of(rounder));
  return MUL_ADD(p, square, r);
}

FN f32 two_to_the(i32 n) { return from_bits(((u32)n + 127) << 23); }

FN f32 exp_f32(f32 x) {
  i32 n;
  f32 scaled = 1 + reduced_expm1(x, &n);
  /* Two factors reach the subnormals and infinity, which one cannot. */
  f32 y = scaled * two_to_the(n >> 1) * two_to_the(n - (n >> 1));
  return x < -104.0f ? 0 : x > 89.0f ? INFINITE : y;
}

FN f32 expm1_f32(f32 x) {
  i32 n;
  f32 small = reduced_expm1(x, &n);
  f32 half_scale = two_to_the((i32)((u32)n - 1)); /* 2^128 would overflow though the result may not */
  f32 y = 2 * MUL_ADD(small, half_scale, half_scale - 0.5f);
  return x < -18.0f ? -1 : x > 89.0f ? INFINITE : abs_f32(x) < 0x1p-25f ? x : y;
}

FN f32 tanh_f32(f32 x) {
  i32 n;
  f32 small = reduced_expm1(2 * abs_f32(x), &n);
  f32 grown = MUL_ADD(small, two_to_the(n), two_to_the(n) - 1);
  return copysign_f32(abs_f32(x) > 10 ? 1 : grown / (grown + 2), x);
}

FN f32 log_f32(f32 x) {
  /* x = 2^n * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). Then log(1 + f) = 2 atanh(f / (2 + f)). */
  u32 bits = bits_of(x < 0x1p-126f ? x * 0x1p23f : x);
  i32 n = (i32)(bits - bits_of(0.70710678f)) >> 23;
  f32 f = from_bits(bits - ((u32)n << 23)) - 1;
  f32 exponent = (f32)n - (x < 0x1p-126f ? 23.0f : 0.0f);
  f32 s = f / (2 + f), z = s * s;
  f32 p = MUL_ADD(MUL_ADD(0.298718572f, z, 0.399775386f), z, 0.666667759f);
  f32 y = MUL_ADD(s, MUL_ADD(p, z, -f), f);
  y = MUL_ADD(exponent, 0.693359375f, MUL_ADD(exponent, -2.12194440e-4f, y));
  return x > 0 ? (x < INFINITE ? y : x) : x == 0 ? -INFINITE : NOT_A_NUMBER;
}

FN f32 log1p_f32(f32 x) {
  f32 sum = 1 + x;
  f32 lost = (x - (sum - 1)) / sum; /* what rounding the sum took from its logarithm */
  return sum == 1 ? x : log_f32(sum) + ((sum > 0) & (sum < 0x1p24f) ? lost : 0);
}

FN f32 erf_f32(f32 x) {
  f32 z = x * x, t = abs_f32(x) - 1;
  f32 near = MUL_ADD(7.8891193e-05f, z, -0.000802084105f); /* erf(x) / x, for |x| < 1 */
  near = MUL_ADD(near, z, 0.00518953521f);
  near = MUL_ADD(near, z, -0.0268544443f);
  near = MUL_ADD(near, z, 0.112836003f);
  near = MUL_ADD(near, z, -0.37612626f);
  near = MUL_ADD(near, z, 1.12837911f);
  /* log(1 - erf(|x|)), for |x| from 1 to 4. In pairs of terms, which do not wait for each other. */
  f32 t2 = t * t;
  f32 far = MUL_ADD(MUL_ADD(-1.94024906e-05f, t, 0.000277386047f), t2, MUL_ADD(-0.00198831945f, t, 0.0100251473f));
  far = MUL_ADD(far, t2, MUL_ADD(-0.0415543094f, t, -0.843108833f));
  far = MUL_ADD(far, t2, MUL_ADD(-2.63896751f, t, -1.84960556f));
  i32 n;
  f32 tail = 1 + reduced_expm1(far, &n);
  f32 whole = t > 3 ? 1 : MUL_ADD(-tail, two_to_the(n), 1);
  return t < 0 ? near * x : copysign_f32(whole, x);
}

#include "wide.h"
#include "../../scalar.h"
