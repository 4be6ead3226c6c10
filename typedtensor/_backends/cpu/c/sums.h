/* Sums and maxima of one gapless row of T. */
#include "vector.h"

/* A long row is summed in stretches, whose totals add up in double precision. */
enum { STRETCH = 1024 };

/* Defines a function that sums TERM(x, y, shift) over a row. */
#define ROW_SUM(NAME, TERM)                                                           \
  FN T NAME(const T *x, const T *y, T shift, i64 length) {                            \
    f64 total = 0;                                                                    \
    i64 i = 0;                                                                        \
    while (i + LANES <= length) {                                                     \
      Vector even = {0}, odd = {0};                                                   \
      const i64 end = least(length, i + STRETCH);                                     \
      for (; i + 2 * LANES <= end; i += 2 * LANES) {                                  \
        even += TERM(VECTOR_AT(x + i), VECTOR_AT(y + i), shift);                      \
        odd += TERM(VECTOR_AT(x + i + LANES), VECTOR_AT(y + i + LANES), shift);       \
      }                                                                               \
      if (i + LANES <= end) {                                                         \
        even += TERM(VECTOR_AT(x + i), VECTOR_AT(y + i), shift);                      \
        i += LANES;                                                                   \
      }                                                                               \
      total += sum_of_lanes(even + odd);                                              \
    }                                                                                 \
    for (; i < length; i++) total += TERM(x[i], y[i], shift);                         \
    return total;                                                                     \
  }

#define SHIFTED(x, y, shift) ((x) - (shift))
#define SHIFTED_PRODUCT(x, y, shift) (((x) - (shift)) * (y))
#define SHIFTED_SQUARE(x, y, shift) (((x) - (shift)) * ((x) - (shift)))
ROW_SUM(sum_shifted, SHIFTED)
ROW_SUM(sum_shifted_products, SHIFTED_PRODUCT)
ROW_SUM(sum_shifted_squares, SHIFTED_SQUARE)

FN T row_sum(const T *x, i64 length) { return sum_shifted(x, x, 0, length); }
FN T row_dot(const T *x, const T *y, i64 length) { return sum_shifted_products(x, y, 0, length); }

/* It may or may not notice a NaN. */
FN T row_max(const T *x, i64 length) {
  T top = -__builtin_inf();
  i64 i = 0;
  if (length >= 2 * LANES) {
    Vector tops = VECTOR_AT(x);
    for (; i + LANES <= length; i += LANES) tops = select_lanes(VECTOR_AT(x + i) > tops, VECTOR_AT(x + i), tops);
    UNROLL for (int lane = 0; lane < LANES; lane++) top = tops[lane] > top ? tops[lane] : top;
  }
  for (; i < length; i++) top = x[i] > top ? x[i] : top;
  return top;
}
