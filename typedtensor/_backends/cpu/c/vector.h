/* The machine's widest vector of T, in GNU C, which gcc and clang turn into SSE, AVX or NEON alike. */
#pragma once
#include "types.h"

#if defined(PRETEND_VECTOR_BYTES) /* lets tests run the tiles of another processor */
enum { VECTOR_BYTES = PRETEND_VECTOR_BYTES, REGISTERS = 32 };
#elif defined(__AVX512F__)
enum { VECTOR_BYTES = 64, REGISTERS = 32 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32, REGISTERS = 16 };
#elif defined(__aarch64__)
enum { VECTOR_BYTES = 16, REGISTERS = 32 };
#else
enum { VECTOR_BYTES = 16, REGISTERS = 16 };
#endif

enum { LANES = VECTOR_BYTES / sizeof(T), LINE = 64 / sizeof(T) };

typedef T Vector __attribute__((vector_size(LANES * sizeof(T)), aligned(sizeof(T))));
typedef T Quad __attribute__((vector_size(4 * sizeof(T)), aligned(sizeof(T))));

#define VECTOR_AT(address) (*(Vector *)(address))
#define QUAD_AT(address) (*(Quad *)(address))

#if defined(__clang__) || __GNUC__ >= 12
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (__typeof__(a < b)){__VA_ARGS__})
#endif

FN T sum_of_lanes(Vector v) {
  if (LANES < 4) return v[0] + v[1];
  union { Vector whole; Quad quads[(LANES + 3) / 4]; } parts = {v};
  Quad sum = parts.quads[0];
  UNROLL for (int i = 1; i < LANES / 4; i++) sum += parts.quads[i];
  sum += SHUFFLE(sum, sum, 2, 3, 2, 3);
  return sum[0] + sum[1];
}

/* Writes four elements from each of four addresses as the columns of four rows, which lie `step` apart. */
FN void transpose_quads(const T *a, const T *b, const T *c, const T *d, T *to, i64 step) {
  Quad ab_low = SHUFFLE(QUAD_AT(a), QUAD_AT(b), 0, 4, 1, 5), ab_high = SHUFFLE(QUAD_AT(a), QUAD_AT(b), 2, 6, 3, 7);
  Quad cd_low = SHUFFLE(QUAD_AT(c), QUAD_AT(d), 0, 4, 1, 5), cd_high = SHUFFLE(QUAD_AT(c), QUAD_AT(d), 2, 6, 3, 7);
  QUAD_AT(to) = SHUFFLE(ab_low, cd_low, 0, 1, 4, 5);
  QUAD_AT(to + step) = SHUFFLE(ab_low, cd_low, 2, 3, 6, 7);
  QUAD_AT(to + 2 * step) = SHUFFLE(ab_high, cd_high, 0, 1, 4, 5);
  QUAD_AT(to + 3 * step) = SHUFFLE(ab_high, cd_high, 2, 3, 6, 7);
}

/* Stops the compiler from loading a vector again for each instruction that uses it. */
#if defined(__x86_64__) && !defined(PRETEND_VECTOR_BYTES)
#define KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))
#else
#define KEEP_IN_REGISTER(vector)
#endif

/* Memory that will soon be needed, to be fetched a little at a time while the core is busy multiplying. */
typedef struct {
  const T *next;
  i64 step; /* elements to fetch each time */
} Ahead;

FN void fetch_ahead(Ahead *ahead) {
  for (i64 i = 0; i < ahead->step; i += LINE) __builtin_prefetch(ahead->next + i, 0, 2);
  ahead->next += ahead->step;
}

typedef __typeof__((Vector){0} < (Vector){0}) Mask;

FN Vector select_lanes(Mask mask, Vector a, Vector b) { return (Vector)((mask & (Mask)a) | (~mask & (Mask)b)); }
