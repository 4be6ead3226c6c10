/* The part of prelude.h that computes in float64: its functions, and those of float32 that need the extra digits. */
#pragma once

#define ROUNDER 0x1.8p52 /* adding it leaves a whole number in the low bits */
#define LOG_2_HIGH 0x1.62e42feep-1 /* so short that its product with an exponent is exact */
#define LOG_2_LOW 0x1.a39ef35793c76p-33

FN u64 wide_bits_of(f64 x) { return (union { f64 real; u64 bits; }){.real = x}.bits; }
FN f64 wide_from_bits(u64 x) { return (union { f64 real; u64 bits; }){.bits = x}.real; }
FN f64 nearest_whole(f64 x) { return x + ROUNDER - ROUNDER; }
FN f64 wide_two_to_the(f64 whole) { return wide_from_bits(wide_bits_of(whole + (ROUNDER + 1023)) << 52); }

/* From the highest coefficient down. */
FN f64 polynomial(f64 x, const f64 *coefficients, int count) {
  f64 sum = coefficients[0];
  UNROLL for (int i = 1; i < count; i++) sum = WIDE_MUL_ADD(sum, x, coefficients[i]);
  return sum;
}
#define POLYNOMIAL(x, ...) polynomial(x, (const f64[]){__VA_ARGS__}, sizeof((const f64[]){__VA_ARGS__}) / sizeof(f64))

/* Splits x into n * log(2) + r with |r| <= log(2) / 2, and returns exp(r) - 1. */
FN f64 wide_reduced_expm1(f64 x, f64 *n) {
  *n = nearest_whole(x * 1.4426950408889634);
  const f64 r = WIDE_MUL_ADD(*n, -LOG_2_LOW, WIDE_MUL_ADD(*n, -LOG_2_HIGH, x));
  const f64 p = POLYNOMIAL(r, 2.0914685160797955e-09, 2.5105214474751413e-08, 2.7557273647453136e-07,
                           2.7557255406285044e-06, 2.4801587325544317e-05, 0.00019841269874815834,
                           0.001388888888888375, 0.008333333333326136, 0.04166666666666667, 0.1666666666666667, 0.5);
  return WIDE_MUL_ADD(p, r * r, r);
}

FN f64 exp_f64(f64 x) {
  f64 n;
  const f64 scaled = 1 + wide_reduced_expm1(x, &n), half = nearest_whole(n * 0.5);
  const f64 y = scaled * wide_two_to_the(half) * wide_two_to_the(n - half);
  return x < -746 ? 0 : x > 710 ? INFINITE : y;
}

FN f64 expm1_f64(f64 x) {
  f64 n;
  const f64 small = wide_reduced_expm1(x, &n), half_scale = wide_two_to_the(n - 1);
  const f64 y = 2 * WIDE_MUL_ADD(small, half_scale, half_scale - 0.5);
  return x < -40 ? -1 : x > 710 ? INFINITE : abs_f64(x) < 0x1p-54 ? x : y;
}

FN f64 tanh_f64(f64 x) {
  f64 n;
  const f64 small = wide_reduced_expm1(2 * abs_f64(x), &n);
  const f64 grown = WIDE_MUL_ADD(small, wide_two_to_the(n), wide_two_to_the(n) - 1);
  return copysign_f64(abs_f64(x) > 20 ? 1 : grown / (grown + 2), x);
}

/* Splits a normal x into 2^n * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2), and returns log(1 + f). */
FN f64 reduced_log(f64 x, f64 *n) {
  const u64 biased = (wide_bits_of(x) + (wide_bits_of(1) - wide_bits_of(0.7071067811865476))) >> 52;
  const f64 f = wide_from_bits(wide_bits_of(x) + wide_bits_of(1) - (biased << 52)) - 1, s = f / (2 + f), z = s * s;
  const f64 p = POLYNOMIAL(z, 0.14616576421644387, 0.15331711346672997, 0.18182889433757515, 0.22222211130560726,
                           0.28571428626001427, 0.3999999999989945, 0.666666666666667);
  *n = wide_from_bits(wide_bits_of(0x1p52) | biased) - (0x1p52 + 1023);
  return WIDE_MUL_ADD(s, WIDE_MUL_ADD(p, z, -f), f);
}

FN f64 log_f64(f64 x) {
  f64 n;
  const f64 small = reduced_log(x < 0x1p-1022 ? x * 0x1p52 : x, &n), exponent = n - (x < 0x1p-1022 ? 52 : 0);
  const f64 y = WIDE_MUL_ADD(exponent, LOG_2_HIGH, WIDE_MUL_ADD(exponent, LOG_2_LOW, small));
  return x > 0 ? (x < INFINITE ? y : x) : x == 0 ? -INFINITE : NOT_A_NUMBER;
}

FN f64 log1p_f64(f64 x) {
  const f64 sum = 1 + x, lost = (x - (sum - 1)) / sum;
  return sum == 1 ? x : log_f64(sum) + ((sum > 0) & (sum < 0x1p53) ? lost : 0);
}

/* 2^(y log2 |x|), with so many digits to spare that a result which float32 can hold is exact. */
FN f32 pow_f32(f32 x, f32 y) {
  const f32 size = abs_f32(x);
  f64 n;
  const f64 small = reduced_log(size, &n); /* 0 counts as 2^-1023, which would do for all but a tiny y */
  const f32 edge = size == 0 ? -INFINITE : size < INFINITE ? 0 : size;
  const f64 t = y * (WIDE_MUL_ADD(small, 1.4426950408889634, n) + edge);
  const f64 low = t < -160 ? -160 : t, bounded = low > 130 ? 130 : low, whole = nearest_whole(bounded);
  const f64 p = POLYNOMIAL(bounded - whole, 0.000154531629, 0.00133908634, 0.00961808256, 0.0555035711, 0.240226508,
                           0.693147188, 1);
  const f32 any = (f32)(p * wide_two_to_the(whole)), power = (size == 1) | (y == 0) ? 1 : any;
  const f32 with_sign = rint_f32(y * 0.5f) * 2 == y ? power : copysign_f32(power, x);
  const f32 of_fraction = (x < 0) & (size < INFINITE) ? NOT_A_NUMBER : power;
  return rint_f32(y) == y ? with_sign : of_fraction;
}

/* Exact, by long division: each step takes off a multiple of b that is short enough for float64 to hold. */
FN f32 fmod_f32(f32 a, f32 b) {
  const f64 divisor = abs_f32(b), inverse = 1 / divisor;
  f64 rest = abs_f32(a);
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  UNROLL for (int step = 0; step < 6; step++) rest = __builtin_fma(-rint_f64(rest * inverse), divisor, rest);
#else
  UNROLL for (int step = 0; step < 11; step++) {
    const f64 many = wide_from_bits(wide_bits_of(rest * inverse) >> 25 << 25);
    rest -= rint_f64(many) * divisor;
  }
#endif
  const f32 size = (f32)(rest < 0 ? rest + divisor : rest);
  return abs_f32(a) < abs_f32(b) ? a : copysign_f32(size, a);
}

/* x * factor - whole, with all the digits of the product. */
FN f64 product_less(f32 x, f64 factor, f64 whole) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  return __builtin_fma(x, factor, -whole);
#else
  const f64 front = wide_from_bits(wide_bits_of(factor) >> 26 << 26);
  return (x * front - whole) + x * (factor - front);
#endif
}

FN f64 by_size(f64 size, f64 usual, f64 large, f64 larger, f64 largest) {
  const f64 low = size < 0x1p50 ? usual : large, high = size < 0x1p102 ? larger : largest;
  return size < 0x1p76 ? low : high;
}

/* sin(x + pi * shift), from x / pi less a whole number. A large x ends in many zeros, so the first digits of 1 / pi
 * would only add whole turns, and each range of sizes has the 106 bits that come after those. */
FN f32 shifted_sine(f32 x, f64 shift) {
  const f64 size = abs_f64(x);
  const f64 high = by_size(size, 0x1.45f306dc9c883p-2, -0x1.1b1bbead603d9p-29, -0x1.5ac07b1505c16p-54, -0x1.505c1596447e5p-82);
  const f64 low = by_size(size, -0x1.6b01ec5417056p-56, 0x1.5f47d4d377037p-83, 0x1.a6ee06db14acdp-108, 0x1.b14acc9e21c82p-136);
  const f64 rounded = WIDE_MUL_ADD(x, high, shift) + ROUNDER;
  const f64 rest = WIDE_MUL_ADD(x, low, product_less(x, high, rounded - ROUNDER - shift));
  const f32 r = (f32)(wide_from_bits(wide_bits_of(rest) ^ wide_bits_of(rounded) << 63) * 3.141592653589793), z = r * r;
  f32 p = MUL_ADD(-2.39093243e-08f, z, 2.75266234e-06f);
  p = MUL_ADD(p, z, -0.000198408947f);
  p = MUL_ADD(p, z, 0.00833333097f);
  p = MUL_ADD(p, z, -0.166666672f);
  const f32 y = MUL_ADD(p * z, r, r), below = y > 1 ? 1 : y;
  return below < -1 ? -1 : below;
}

FN f32 sin_f32(f32 x) {
  const f32 y = shifted_sine(x, 0);
  return x == 0 ? x : y;
}

FN f32 cos_f32(f32 x) {
  const f32 y = shifted_sine(x, 0.5);
  return abs_f32(x) < 0x1p-12f ? 1 : y;
}
