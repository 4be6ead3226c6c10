/* The scalar functions that rendered formulas call, in the common subset of C, CUDA C and OpenCL C.
 *
 * A prelude comes first and defines:
 *   FN, the qualifiers of a helper; INFINITE and NOT_A_NUMBER, as floats; HAS_F64, if there are doubles
 *   the types f16, bf16, f32, f64, i32, i64, u8, b8, u32 and u64
 *   load_T and store_T for f16 and bf16, which convert from and to f32
 *   NAME_f32 and NAME_f64 for abs, sqrt, exp, expm1, log, log1p, sin, cos, tanh, erf, floor, ceil, rint, pow,
 *   fmod and copysign
 */

#define PLAIN_STORAGE(T)              \
  FN T load_##T(T x) { return x; }    \
  FN T store_##T(T x) { return x; }

/* A NaN is passed on, which fmax and fmin would drop. The test for one is of b, so that it vanishes for a constant. */
#define ORDER(T)                                                                   \
  FN T max_##T(T a, T b) { const T top = b >= a ? b : a; return b != b ? b : top; } \
  FN T min_##T(T a, T b) { const T low = b <= a ? b : a; return b != b ? b : low; }

/* Python's division: the quotient rounds down, and the remainder has the divisor's sign. */
#define FLOAT_DIVISION(T)                                                                         \
  FN T mod_##T(T a, T b) {                                                                        \
    const T rest = fmod_##T(a, b), moved = rest + (rest * copysign_##T((T)1, b) < 0 ? b : (T)0);  \
    return rest == 0 ? copysign_##T((T)0, b) : moved;                                             \
  }                                                                                               \
  FN T floordiv_##T(T a, T b) {                                                                   \
    const T rest = fmod_##T(a, b), exact = a / b;                                                 \
    const T whole = (a - rest) / b - (rest * copysign_##T((T)1, b) < 0 ? (T)1 : (T)0);            \
    const T rounded = whole == 0 ? copysign_##T((T)0, exact) : rint_##T(whole);                   \
    return b == 0 ? exact : rounded;                                                              \
  }

/* The divisors 0 and -1 are set apart because the hardware traps on x / 0 and on MIN / -1. */
#define SIGNED(T, U)                                       \
  FN T abs_##T(T x) { return x < 0 ? (T)(0 - (U)x) : x; }  \
  FN T floordiv_##T(T a, T b) {                            \
    if (b == 0) return 0;                                  \
    if (b == -1) return (T)(0 - (U)a);                     \
    return a / b - (a % b != 0 && (a < 0) != (b < 0));     \
  }                                                        \
  FN T mod_##T(T a, T b) {                                 \
    if (b == 0 || b == -1) return 0;                       \
    T rest = a % b;                                        \
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest; \
  }

/* C leaves a count past the width undefined. Here every bit is shifted out. */
#define SHIFTS(T, U)                                                                             \
  FN T shift_left_##T(T x, T count) { return (U)count < 8 * sizeof(T) ? (T)((U)x << count) : 0; } \
  FN T shift_right_##T(T x, T count) { return (U)count < 8 * sizeof(T) ? (T)(x >> count) : (T)(x < 0 ? -1 : 0); }

/* C leaves a float that does not fit undefined. Here it saturates, and NaN gives 0. */
#define SATURATE(F, T, LOW, HIGH) \
  FN T F##_to_##T(F x) { return x != x ? (T)0 : x <= (F)(LOW) ? (T)(LOW) : x >= (F)(HIGH) ? (T)(HIGH) : (T)x; }

#define FLOAT(T)                                                  \
  PLAIN_STORAGE(T)                                                \
  ORDER(T)                                                        \
  FLOAT_DIVISION(T)                                               \
  SATURATE(T, u8, 0, 255)                                         \
  SATURATE(T, i32, -2147483647 - 1, 2147483647)                   \
  SATURATE(T, i64, -9223372036854775807 - 1, 9223372036854775807)

FLOAT(f32)
#ifdef HAS_F64
FLOAT(f64)
#endif

PLAIN_STORAGE(i32)
PLAIN_STORAGE(i64)
PLAIN_STORAGE(u8)
PLAIN_STORAGE(b8)
ORDER(i32)
ORDER(i64)
ORDER(u8)
ORDER(b8)
SIGNED(i32, u32)
SIGNED(i64, u64)
SHIFTS(i32, u32)
SHIFTS(i64, u64)
SHIFTS(u8, u8)

FN u8 abs_u8(u8 x) { return x; }
FN u8 floordiv_u8(u8 a, u8 b) { return b == 0 ? 0 : a / b; }
FN u8 mod_u8(u8 a, u8 b) { return b == 0 ? 0 : a % b; }

/* An integer to a negative power is 0, except for the bases 1 and -1. */
FN i64 pow_i64(i64 base, i64 exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  u64 result = 1;
  for (u64 square = (u64)base; exponent; exponent >>= 1, square *= square)
    if (exponent & 1) result *= square;
  return (i64)result;
}
FN i32 pow_i32(i32 base, i32 exponent) { return (i32)pow_i64(base, exponent); }
FN u8 pow_u8(u8 base, u8 exponent) { return (u8)pow_i64(base, exponent); }

/* A bijection of 32 bits in which each input bit flips about half of the output bits. */
FN u32 scramble(u32 bits) {
  bits = (bits ^ (bits >> 16)) * 0x21F0AAADu;
  bits = (bits ^ (bits >> 15)) * 0x735A2D97u;
  return bits ^ (bits >> 15);
}

/* Counter-based: a draw depends only on its key and position, so any device can repeat it in any order. */
FN f32 uniform_f32(i64 key, i64 position) {
  u32 low = scramble((u32)position + (u32)key);
  u32 high = (u32)(position >> 32) * 0x9E3779B9u + (u32)(key >> 32);
  return (f32)(i32)(scramble(low ^ high) >> 8) * (1.0f / 16777216.0f);
}
