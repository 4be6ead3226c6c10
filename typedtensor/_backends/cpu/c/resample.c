/* Weighted sums along the middle axis of packed arrays (blocks, length, inner) of T. */
#include "runtime.h"
#include "vector.h"

typedef struct {
  const T *x;
  T *y;
  const i32 *index; /* (places, taps), like the weights */
  const T *weights;
  i64 taps, blocks, x_length, y_length, inner;
} Job;

/* Vectors run along the inner axis. Where that is short, WIDTH blocks are first laid side by side to make one. */
enum { WIDTH = 16 };

FN void sum_rows(const Job *job, const T *x, T *y, i64 begin, i64 end, const i64 inner) {
  for (i64 place = begin; place < end; place++) {
    const i32 *index = job->index + place * job->taps;
    const T *weights = job->weights + place * job->taps;
    T *restrict to = y + place * inner;
    i64 i = 0;
    for (; i + LANES <= inner; i += LANES) {
      Vector sum = {0};
      for (i64 tap = 0; tap < job->taps; tap++)
        if (weights[tap] != 0) sum += weights[tap] * VECTOR_AT(x + index[tap] * inner + i);
      VECTOR_AT(to + i) = sum;
    }
    for (; i < inner; i++) {
      T sum = 0;
      for (i64 tap = 0; tap < job->taps; tap++)
        if (weights[tap] != 0) sum += weights[tap] * x[index[tap] * inner + i];
      to[i] = sum;
    }
  }
}

FN void spread_rows(const Job *job, const T *x, T *y, const i64 inner) {
  __builtin_memset(y, 0, job->y_length * inner * sizeof(T));
  for (i64 place = 0; place < job->x_length; place++) {
    for (i64 at = place * job->taps; at < (place + 1) * job->taps; at++) {
      const T weight = job->weights[at], *restrict from = x + place * inner;
      T *restrict to = y + job->index[at] * inner;
      if (weight != 0) INDEPENDENT for (i64 i = 0; i < inner; i++) to[i] += weight * from[i];
    }
  }
}

/* to[column][row] = from[row][column], where rows start `from_step` apart and columns `to_step`. */
FN void transpose(const T *from, i64 rows, i64 columns, i64 from_step, T *to, i64 to_step) {
  for (i64 row = 0; row < rows; row += 4) {
    const T *first = from + row * from_step;
    i64 column = 0;
    for (; row + 4 <= rows && column + 4 <= columns; column += 4) {
      const T *at = first + column;
      transpose_quads(at, at + from_step, at + 2 * from_step, at + 3 * from_step, to + column * to_step + row, to_step);
    }
    for (; column < columns; column++)
      for (i64 i = 0; i < least(4, rows - row); i++) to[column * to_step + row + i] = first[i * from_step + column];
  }
}

FN Status side_by_side(const Job *job, i64 begin, i64 end, const int transposed) {
  const i64 x_size = job->x_length * job->inner, y_size = job->y_length * job->inner;
  T *x = tt_scratch(FOR_KERNEL, (x_size + y_size) * WIDTH * sizeof(T));
  if (!x) return NO_MEMORY;
  T *y = x + x_size * WIDTH;
  for (i64 first = begin * WIDTH; first < least(end * WIDTH, job->blocks); first += WIDTH) {
    const i64 count = least(WIDTH, job->blocks - first);
    if (count < WIDTH) __builtin_memset(x, 0, x_size * WIDTH * sizeof(T));
    transpose(job->x + first * x_size, count, x_size, x_size, x, WIDTH);
    if (transposed) job->inner == 1 ? spread_rows(job, x, y, WIDTH) : spread_rows(job, x, y, job->inner * WIDTH);
    else sum_rows(job, x, y, 0, job->y_length, job->inner * WIDTH);
    transpose(y, y_size, count, WIDTH, job->y + first * y_size, y_size);
  }
  return OK;
}

static Status sum_side_by_side(const void *job, i64 begin, i64 end) { return side_by_side(job, begin, end, 0); }
static Status spread_side_by_side(const void *job, i64 begin, i64 end) { return side_by_side(job, begin, end, 1); }

/* The work is cut by the result's rows, so that a single image has several threads too. */
static Status sum_lines(const void *block, i64 begin, i64 end) {
  const Job *job = block;
  const i64 length = job->y_length, inner = job->inner;
  for (i64 at = begin / length; at * length < end; at++)
    sum_rows(job, job->x + at * job->x_length * inner, job->y + at * length * inner, most(begin - at * length, 0),
             least(end - at * length, length), inner);
  return OK;
}

static Status spread_blocks(const void *block, i64 begin, i64 end) {
  const Job *job = block;
  for (i64 at = begin; at < end; at++)
    spread_rows(job, job->x + at * job->x_length * job->inner, job->y + at * job->y_length * job->inner, job->inner);
  return OK;
}

static int is_narrow(const Job *job) { return job->inner < WIDTH && job->blocks >= WIDTH / 2; }
static i64 cost_of(const Job *job) { return job->blocks * (job->x_length + job->y_length) * job->inner; }

EXPORT Status resample(const Job *job) {
  if (is_narrow(job)) return tt_parallel(sum_side_by_side, job, ceil_div(job->blocks, WIDTH), cost_of(job));
  return tt_parallel(sum_lines, job, job->blocks * job->y_length, cost_of(job));
}

EXPORT Status spread(const Job *job) {
  if (is_narrow(job)) return tt_parallel(spread_side_by_side, job, ceil_div(job->blocks, WIDTH), cost_of(job));
  return tt_parallel(spread_blocks, job, job->blocks, cost_of(job));
}
