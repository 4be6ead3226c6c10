/* y = x @ (weight * largest[:, None] / 127 + mean).T + bias, for packed float32 x and int8 weights.
 *
 * Each row of x is rounded to 14 bits of its own largest element. With 8, the outliers of a language model would leave
 * nothing of the rest. The sums are then exact integers, in loops that compilers turn into VNNI's or NEON's dot
 * products. A few rows are bound by reading the weights, which is a quarter of the work that float32 has.
 */
#include "prelude.h"
#include "runtime.h"
#include "sums.h"

typedef signed char i8;
typedef short i16;

/* 128 * LEVELS * LONGEST_SUM is below 2^31. */
enum { LEVELS = 8191, LONGEST_SUM = 2048, SIDE = 4, BAND = 64 };

typedef struct {
  const f32 *x;
  const i8 *weight;
  const f32 *largest, *mean, *bias;
  f32 *y;
  i16 *levels; /* room for x, rounded */
  f32 *units;  /* room for what one level of each row stands for, and then for each row times the mean */
  i64 rows, inputs, outputs;
} Linear;

static Status round_rows(const void *block, i64 begin, i64 end) {
  const Linear *job = block;
  for (i64 row = begin; row < end; row++) {
    const f32 *x = job->x + row * job->inputs;
    i16 *levels = job->levels + row * job->inputs;
    u32 top = 0; /* sizes order as their bits do, and NaN comes last */
    for (i64 i = 0; i < job->inputs; i++) top = bits_of(abs_f32(x[i])) > top ? bits_of(abs_f32(x[i])) : top;
    const f32 largest = from_bits(top);
    const int is_ordinary = largest > 0 && largest < INFINITE;
    job->units[row] = largest < INFINITE ? largest / LEVELS / 127 : NOT_A_NUMBER;
    job->units[job->rows + row] = row_dot(x, job->mean, job->inputs);
    if (is_ordinary) for (i64 i = 0; i < job->inputs; i++) levels[i] = (i32)rint_f32(x[i] / largest * LEVELS);
    else __builtin_memset(levels, 0, job->inputs * sizeof(i16));
  }
  return OK;
}

/* `rows` rows of x by SIDE rows of the weight, of which those past the last repeat it. */
FN void multiply_tile(const Linear *job, const int rows, i64 row, i64 output) {
  const i64 inputs = job->inputs;
  const i16 *x = job->levels + row * inputs;
  const i8 *weights[SIDE];
  i64 totals[SIDE][SIDE] = {0};
  UNROLL for (int j = 0; j < SIDE; j++) weights[j] = job->weight + least(output + j, job->outputs - 1) * inputs;
  for (i64 first = 0; first < inputs; first += LONGEST_SUM) {
    const i64 last = least(inputs, first + LONGEST_SUM);
    i32 sums[SIDE][SIDE] = {0};
    for (i64 k = first; k < last; k++)
      UNROLL for (int j = 0; j < SIDE; j++)
        UNROLL for (int i = 0; i < rows; i++) sums[i][j] += x[i * inputs + k] * (i16)weights[j][k];
    UNROLL for (int i = 0; i < rows; i++)
      UNROLL for (int j = 0; j < SIDE; j++) totals[i][j] += sums[i][j];
  }
  for (int i = 0; i < rows; i++)
    for (i64 j = output; j < least(output + SIDE, job->outputs); j++)
      job->y[(row + i) * job->outputs + j] =
          totals[i][j - output] * job->units[row + i] * job->largest[j] + job->units[job->rows + row + i] +
          (job->bias ? job->bias[j] : 0);
}

static Status multiply_outputs(const void *block, i64 begin, i64 end) {
  const Linear *job = block;
  for (i64 top = 0; top < job->rows; top += BAND) { /* which stays in the cache while the weights pass */
    const i64 bottom = least(job->rows, top + BAND);
    for (i64 output = begin * SIDE; output < end * SIDE; output += SIDE) {
      const i8 *later = job->weight + (output + 2 * SIDE) * job->inputs;
      for (i64 i = 0; i < SIDE * job->inputs; i += 64) __builtin_prefetch(later + i, 0, 2);
      i64 row = top;
      for (; row + SIDE <= bottom; row += SIDE) multiply_tile(job, SIDE, row, output);
      for (; row < bottom; row++) multiply_tile(job, 1, row, output);
    }
  }
  return OK;
}

EXPORT Status int8_linear(const Linear *job) {
  tt_parallel(round_rows, job, job->rows, job->rows * job->inputs);
  const i64 cost = (job->rows + 8) * job->inputs * job->outputs / 32;
  return tt_parallel(multiply_outputs, job, ceil_div(job->outputs, SIDE), cost);
}
