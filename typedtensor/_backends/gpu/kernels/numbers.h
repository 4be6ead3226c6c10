/* The rest of what scalar.h asks of a prelude, which is the same in both languages. */

FN f32 load_bf16(bf16 bits) { return FLOAT_OF_BITS((u32)bits << 16); }

/* To nearest, with ties to even. */
FN bf16 store_bf16(f32 value) {
  const u32 bits = BITS_OF_FLOAT(value);
  return value != value ? (bf16)0x7FC0 : (bf16)((bits + 0x7FFFu + (bits >> 16 & 1u)) >> 16);
}

#define abs_f32 SINGLE(fabs)
#define abs_f64 fabs
#define sqrt_f32 SINGLE(sqrt)
#define sqrt_f64 sqrt
#define exp_f32 SINGLE(exp)
#define exp_f64 exp
#define expm1_f32 SINGLE(expm1)
#define expm1_f64 expm1
#define log_f32 SINGLE(log)
#define log_f64 log
#define log1p_f32 SINGLE(log1p)
#define log1p_f64 log1p
#define sin_f32 SINGLE(sin)
#define sin_f64 sin
#define cos_f32 SINGLE(cos)
#define cos_f64 cos
#define tanh_f32 SINGLE(tanh)
#define tanh_f64 tanh
#define erf_f32 SINGLE(erf)
#define erf_f64 erf
#define floor_f32 SINGLE(floor)
#define floor_f64 floor
#define ceil_f32 SINGLE(ceil)
#define ceil_f64 ceil
#define rint_f32 SINGLE(rint)
#define rint_f64 rint
#define pow_f32 SINGLE(pow)
#define pow_f64 pow
#define fmod_f32 SINGLE(fmod)
#define fmod_f64 fmod
#define copysign_f32 SINGLE(copysign)
#define copysign_f64 copysign
#define fma_f32 SINGLE(fma)
#define fma_f64 fma
