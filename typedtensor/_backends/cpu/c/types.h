/* The types that all native code shares. No system header is included, since parsing one doubles a small build. */
#pragma once

typedef unsigned short f16, bf16;
typedef float f32;
typedef double f64;
typedef int i32;
typedef long long i64;
typedef unsigned char u8, b8;
typedef unsigned int u32;
typedef unsigned long long u64;

/* One argument of a kernel. */
typedef union {
  i64 integer;
  f64 real;
  void *pointer;
} word;

#define FN static inline __attribute__((always_inline, unused))
#define EXPORT __attribute__((visibility("default")))
#define NULL ((void *)0)

/* Promises that the rounds of the next loop do not depend on each other. */
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#define UNROLL _Pragma("GCC unroll 16")
#endif

FN i64 least(i64 a, i64 b) { return a < b ? a : b; }
FN i64 most(i64 a, i64 b) { return a > b ? a : b; }
FN i64 ceil_div(i64 a, i64 b) { return (a + b - 1) / b; }
FN i64 round_up(i64 a, i64 b) { return ceil_div(a, b) * b; }

/* The size of each piece when `size` is cut evenly into pieces of at most `limit`, in whole units. */
FN i64 even_piece(i64 size, i64 limit, i64 unit) {
  return round_up(size <= limit ? size : ceil_div(size, ceil_div(size, limit)), unit);
}

/* For many short rows. The last piece overlaps the one before, where a compiler's loop would end one element at a time.
 * It calls no memcpy, since a kernel is not linked and would get glibc's oldest. */
FN void copy_bytes(void *restrict to, const void *restrict from, i64 count) {
#define COPY_AT(at, size) __builtin_memcpy((char *)to + (at), (const char *)from + (at), size)
#define COPY_ENDS(size) COPY_AT(0, size), COPY_AT(count - size, size)
  if (count >= 64) for (i64 at = 0; at < count; at += 64) COPY_AT(least(at, count - 64), 64);
  else if (count >= 32) COPY_ENDS(32);
  else if (count >= 16) COPY_ENDS(16);
  else if (count >= 8) COPY_ENDS(8);
  else if (count >= 4) COPY_ENDS(4);
  else if (count >= 2) COPY_ENDS(2);
  else if (count) COPY_AT(0, 1);
}
