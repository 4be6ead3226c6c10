/* The template of a kernel that joins maps and reductions. fused_rows_source.py fills it in.
 *
 * The elements are cut into rectangles of rows, whose columns have no gaps. A total that the formula uses is that of a
 * whole row. Any other gets a part from each rectangle, and those are combined afterwards. The cuts depend on the shape
 * alone, so the result does not depend on the number of threads.
 */
#include "prelude.h"
#include "runtime.h"

enum { SLOTS = $slots, LANES = $lanes, STRETCH = 1024 };

typedef struct {
  word slots[SLOTS];
  i64 down[SLOTS];  /* from one row to the next */
  i64 height, width, rows, columns; /* of a matrix, and at most of a rectangle */
  i64 count, cost;
  i64 rank;         /* of the walk over the rectangles, which ends with down and across a matrix */
  i64 rest[];       /* for each axis its size and its strides[SLOTS] */
} Job;

$functions

/* Dividing a row by one number: a product with its reciprocal and one correction round as a division does, in a quarter
 * of the time. Only below 2^-100 may the last bit differ. A scale keeps the reciprocal in range. */
typedef struct {
  f32 scale, scaled, reciprocal;
} Divisor;

FN Divisor divisor(f32 b) {
  const f32 scale = abs_f32(b) < 0x1p-100f ? 0x1p64f : abs_f32(b) > 0x1p100f ? 0x1p-64f : 1;
  return (Divisor){scale, b * scale, 1 / (b * scale)};
}

FN f32 divided(f32 a, Divisor by) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  const f32 rough = a * by.scale * by.reciprocal;
  const f32 corrected = MUL_ADD(MUL_ADD(-rough, by.scaled, a * by.scale), by.reciprocal, rough);
  return abs_f32(corrected) > 0 ? corrected : rough; /* which has the right zero, infinity or NaN */
#else
  return a * by.scale / by.scaled;
#endif
}

#define START_SLOT(type, slot)                                         \
  type *const start##slot = (type *)job->slots[slot].pointer + at[slot]; \
  const i64 down##slot = job->down[slot];

#define IN_ORDER(...) INDEPENDENT for (i64 i = 0; i < columns; i++) { __VA_ARGS__ }

/* A long row is summed in stretches, whose totals add up in double precision. */
#define EACH_STRETCH for (i64 from = 0; from < columns; from += STRETCH)

/* A loop over a stretch in which each lane has totals of its own, so that it vectorises with no sum reordered. */
#define IN_LANES(...)                                                     \
  const u64 length = least(columns - from, STRETCH);                      \
  i64 done = from;                                                        \
  for (; done + LANES <= from + length; done += LANES)                    \
    INDEPENDENT for (int lane = 0; lane < LANES; lane++) {                \
      const i64 i = done + lane;                                          \
      __VA_ARGS__                                                         \
    }                                                                     \
  if (columns % LANES)                                                    \
    INDEPENDENT for (int lane = 0; lane < length % LANES; lane++) {       \
      const i64 i = done + lane;                                          \
      __VA_ARGS__                                                         \
    }

#define START_LANES(type, lanes, value) \
  type lanes[LANES];                    \
  for (int lane = 0; lane < LANES; lane++) lanes[lane] = value;

/* Leaves the total in lane 0. */
#define HALVE(lanes, combine, half) \
  for (int lane = 0; lane < half; lane++) lanes[lane] = combine(lanes[lane], lanes[lane + half]);
#define END_LANES(lanes, combine)                                    \
  HALVE(lanes, combine, LANES / 2) HALVE(lanes, combine, LANES / 4)  \
  HALVE(lanes, combine, LANES / 8) HALVE(lanes, combine, LANES / 16) HALVE(lanes, combine, LANES / 32)

static Status rectangles(const void *block, i64 begin, i64 end) {
  const Job *job = block;
  const i64 room = round_up(job->columns * 8, 64); /* for a row of one value that is kept between loops */
  char *scratch = tt_scratch(FOR_KERNEL, $kept * room);
  if (!scratch) return NO_MEMORY;
  for (i64 number = begin; number < end; number++) {
    i64 at[SLOTS] = {0}, place[job->rank];
    for (i64 axis = job->rank - 1, rest = number; axis >= 0; axis--) {
      const i64 *walk = job->rest + axis * (1 + SLOTS);
      place[axis] = rest % walk[0];
      rest /= walk[0];
      for (int slot = 0; slot < SLOTS; slot++) at[slot] += place[axis] * walk[1 + slot];
    }
    const i64 rows = least(job->rows, job->height - place[job->rank - 2] * job->rows);
    const i64 columns = $columns;
    $starts
    for (i64 row = 0; row < rows; row++) {
      $row
    }
  }
  return OK;
}

EXPORT Status fused_rows(const Job *job) { return tt_parallel(rectangles, job, job->count, job->cost); }
