/* Weighted sums along the middle axis of packed arrays (tables, blocks, length, inner) of T. */
#include "runtime.h"
#include "vector.h"

typedef struct {
  const T *x;
  T *y;
  const i32 *index; /* (tables, taps, places), like the weights */
  T *weights;
  i64 tables, taps, places, blocks, x_length, y_length, inner;
} Job;

/* Vectors run along the inner axis. Where that is short, WIDTH blocks are first laid side by side to make one. */
enum { WIDTH = 16 };

FN void sum_rows(const Job *job, const T *x, T *y, i64 begin, i64 end, const i64 inner) {
  const i64 places = job->places, last = job->taps * places;
  const i32 *index = job->index;
  const T *weights = job->weights;
  for (i64 place = begin; place < end; place++) {
    T *restrict to = y + place * inner;
    i64 i = 0;
    for (; i + LANES <= inner; i += LANES) {
      Vector sum = {0};
      for (i64 at = place; at < last; at += places)
        if (weights[at] != 0) sum += weights[at] * VECTOR_AT(x + index[at] * inner + i);
      VECTOR_AT(to + i) = sum;
    }
    for (; i < inner; i++) {
      T sum = 0;
      for (i64 at = place; at < last; at += places)
        if (weights[at] != 0) sum += weights[at] * x[index[at] * inner + i];
      to[i] = sum;
    }
  }
}

FN void spread_rows(const Job *job, const T *x, T *y, const i64 inner) {
  const i64 places = job->places, last = job->taps * places;
  __builtin_memset(y, 0, job->y_length * inner * sizeof(T));
  for (i64 place = 0; place < places; place++) {
    for (i64 at = place; at < last; at += places) {
      const T weight = job->weights[at], *restrict from = x + place * inner;
      T *restrict to = y + job->index[at] * inner;
      if (weight != 0) INDEPENDENT for (i64 i = 0; i < inner; i++) to[i] += weight * from[i];
    }
  }
}

/* Adds what one block gives to the gradient of the weights. Here y is the result's gradient. */
FN void multiply_rows(const Job *job, const T *x, const T *y, const i64 inner) {
  for (i64 tap = 0; tap < job->taps; tap++) {
    for (i64 place = 0, at = tap * job->places; place < job->places; place++, at++) {
      const T *a = x + job->index[at] * inner, *b = y + place * inner;
      Vector sums = {0};
      i64 i = 0;
      for (; i + LANES <= inner; i += LANES) sums += VECTOR_AT(a + i) * VECTOR_AT(b + i);
      T sum = i ? sum_of_lanes(sums) : 0;
      for (; i < inner; i++) sum += a[i] * b[i];
      job->weights[at] += sum;
    }
  }
}

/* With no inner axis and few blocks, as for the three planes of a photograph, the work is scalar. Up to PLANES blocks
 * then share each load of the tables, and their sums do not wait for each other. */
enum { PLANES = 4 };
typedef enum { SUM, SPREAD, MULTIPLY } Work;

FN void planes(const Job *job, i64 first, const i64 count, const Work work) {
  const i64 places = job->places, last = job->taps * places, x_length = job->x_length, y_length = job->y_length;
  const i32 *restrict index = job->index;
  const T *restrict x = job->x + first * x_length;
  T *restrict y = job->y + first * y_length, *restrict weights = job->weights;
  if (work == SPREAD) __builtin_memset(y, 0, count * y_length * sizeof(T));
  for (i64 place = 0; place < places; place++) {
    T own[PLANES];
    UNROLL for (i64 i = 0; i < count; i++)
      own[i] = work == SUM ? 0 : work == SPREAD ? x[i * x_length + place] : y[i * y_length + place];
    for (i64 at = place; at < last; at += places) {
      const i64 there = index[at];
      T weight = weights[at];
      if (work != MULTIPLY && weight == 0) continue;
      UNROLL for (i64 i = 0; i < count; i++) {
        if (work == SUM) own[i] += weight * x[i * x_length + there];
        else if (work == SPREAD) y[i * y_length + there] += weight * own[i];
        else weight += own[i] * x[i * x_length + there];
      }
      if (work == MULTIPLY) weights[at] = weight;
    }
    if (work == SUM) UNROLL for (i64 i = 0; i < count; i++) y[i * y_length + place] = own[i];
  }
}

FN Status all_planes(const Job *job, const Work work) {
  i64 first = 0;
  for (; first + PLANES <= job->blocks; first += PLANES) planes(job, first, PLANES, work);
  if (job->blocks - first == 3) planes(job, first, 3, work);
  else for (; first < job->blocks; first++) planes(job, first, 1, work);
  return OK;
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
  for (i64 at = begin / length; at * length < end; at++) {
    const T *x = job->x + at * job->x_length * inner;
    T *y = job->y + at * length * inner;
    const i64 first = most(begin - at * length, 0), last = least(end - at * length, length);
    sum_rows(job, x, y, first, last, inner);
  }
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

/* The next three take a job of one table. */

static Status resample_one(const Job *job) {
  if (is_narrow(job)) return tt_parallel(sum_side_by_side, job, ceil_div(job->blocks, WIDTH), cost_of(job));
  if (job->inner == 1) return all_planes(job, SUM);
  return tt_parallel(sum_lines, job, job->blocks * job->y_length, cost_of(job));
}

static Status spread_one(const Job *job) {
  if (is_narrow(job)) return tt_parallel(spread_side_by_side, job, ceil_div(job->blocks, WIDTH), cost_of(job));
  if (job->inner == 1) return all_planes(job, SPREAD);
  return tt_parallel(spread_blocks, job, job->blocks, cost_of(job));
}

static Status weight_gradient_one(const Job *job) {
  __builtin_memset(job->weights, 0, job->taps * job->places * sizeof(T));
  if (job->inner == 1) return all_planes(job, MULTIPLY);
  for (i64 at = 0, inner = job->inner; at < job->blocks; at++)
    multiply_rows(job, job->x + at * job->x_length * inner, job->y + at * job->y_length * inner, inner);
  return OK;
}

typedef struct {
  const Job *job;
  Status (*one)(const Job *);
} Tables;

static Status run_tables(const void *block, i64 begin, i64 end) {
  const Tables *all = block;
  Status status = OK;
  for (i64 at = begin; at < end && status == OK; at++) {
    Job job = *all->job;
    job.x += at * job.blocks * job.x_length * job.inner;
    job.y += at * job.blocks * job.y_length * job.inner;
    job.index += at * job.taps * job.places;
    job.weights += at * job.taps * job.places;
    status = all->one(&job);
  }
  return status;
}

static Status for_each_table(const Job *job, Status (*one)(const Job *)) {
  if (job->tables == 1) return one(job);
  return tt_parallel(run_tables, &(Tables){job, one}, job->tables, job->tables * cost_of(job));
}

EXPORT Status resample(const Job *job) { return for_each_table(job, resample_one); }
EXPORT Status spread(const Job *job) { return for_each_table(job, spread_one); }
EXPORT Status weight_gradient(const Job *job) { return for_each_table(job, weight_gradient_one); }
