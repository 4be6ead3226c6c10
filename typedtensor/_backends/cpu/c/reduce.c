/* One pass of a reduction: combines each run of `block` elements along one axis.
 * Defined before this: the types IN, TOTAL and OUT, LOAD, STORE, IDENTITY, IN_FOURS, and the body COMBINE. */
#include "prelude.h"
#include "runtime.h"

enum { LANES = 128 / sizeof(TOTAL), COLUMNS = 1024 };

typedef struct {
  const IN *x;
  OUT *out;
  i64 length, step, block; /* of the reduced axis */
  i64 columns, x_right, out_right;
  i64 blocks, out_block_step;
  i64 rank;                /* of the kept axes other than the columns */
  i64 rest[];              /* shape[rank], x's strides[rank], out's strides[rank] */
} Reduce;

FN TOTAL combine(TOTAL left, TOTAL right) { COMBINE }

/* Four elements at once, so that a total goes through memory a quarter as often. Nested maxima would not vectorise. */
FN TOTAL four(const IN *x, i64 step) {
  return combine(combine(LOAD(x[0]), LOAD(x[step])), combine(LOAD(x[2 * step]), LOAD(x[3 * step])));
}

static TOTAL along(const IN *x, i64 length, i64 step) {
  TOTAL total = IDENTITY;
  i64 i = 0;
  if (step == 1 && length >= 2 * LANES) {
    TOTAL lanes[LANES];
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = IDENTITY;
    for (; IN_FOURS && i + 4 * LANES <= length; i += 4 * LANES)
      for (int lane = 0; lane < LANES; lane++) lanes[lane] = combine(lanes[lane], four(x + i + lane, LANES));
    for (; i + LANES <= length; i += LANES)
      for (int lane = 0; lane < LANES; lane++) lanes[lane] = combine(lanes[lane], LOAD(x[i + lane]));
    for (int lane = 0; lane < length - i; lane++) lanes[lane] = combine(lanes[lane], LOAD(x[i + lane]));
    UNROLL for (int half = LANES / 2; half; half /= 2)
      for (int lane = 0; lane < half; lane++) lanes[lane] = combine(lanes[lane], lanes[half + lane]);
    return lanes[0];
  }
  for (; i < length; i++) total = combine(total, LOAD(x[i * step]));
  return total;
}

static Status reduce_tiles(const void *block, i64 begin, i64 end) {
  const Reduce *job = block;
  const i64 *shape = job->rest, across = ceil_div(job->columns, COLUMNS);
  for (i64 tile = begin; tile < end; tile++) {
    i64 column = tile % across * COLUMNS, part = tile / across % job->blocks, outer = tile / across / job->blocks;
    i64 columns = least(COLUMNS, job->columns - column), length = least(job->block, job->length - part * job->block);
    const IN *x = job->x + offset_of(outer, job->rank, shape, shape + job->rank);
    x += part * job->block * job->step + column * job->x_right;
    OUT *out = job->out + offset_of(outer, job->rank, shape, shape + 2 * job->rank);
    out += part * job->out_block_step + column * job->out_right;

    TOTAL totals[COLUMNS];
    if (job->x_right == 1 && columns > 1) {
      for (i64 j = 0; j < columns; j++) totals[j] = IDENTITY;
      i64 i = 0;
      for (; IN_FOURS && i + 4 <= length; i += 4, x += 4 * job->step)
        for (i64 j = 0; j < columns; j++) totals[j] = combine(totals[j], four(x + j, job->step));
      for (; i < length; i++, x += job->step)
        for (i64 j = 0; j < columns; j++) totals[j] = combine(totals[j], LOAD(x[j]));
    } else {
      for (i64 j = 0; j < columns; j++) totals[j] = along(x + j * job->x_right, length, job->step);
    }
    for (i64 j = 0; j < columns; j++) out[j * job->out_right] = STORE(totals[j]);
  }
  return OK;
}

EXPORT Status reduce(const Reduce *job) {
  i64 outer = 1;
  for (i64 axis = 0; axis < job->rank; axis++) outer *= job->rest[axis];
  i64 tiles = outer * job->blocks * ceil_div(job->columns, COLUMNS);
  return tt_parallel(reduce_tiles, job, tiles, outer * job->columns * job->length / 2);
}
