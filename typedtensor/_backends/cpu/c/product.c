/* Matrix products and convolutions of T, which is defined before this. product.h describes the block. */
#include "product.h"
#include "vector.h"

/* One thread's share: a rectangle of one batch's result. */
typedef struct {
  const Product *job;
  const OPERAND *a, *b;
  const T *bias;
  T *c;
  i64 batch, top, bottom, left, right;
} Share;

/* The offsets of `count` values of an index, from `first` on. */
static void list_offsets(const Index *index, const i64 *strides, i64 first, i64 count, i64 *restrict offsets) {
  const i64 inner = index->shape[AXES - 1], step = strides[AXES - 1];
  while (count > 0) {
    i64 start = first < inner ? first * step : offset_of(first, AXES, index->shape, strides);
    i64 run = least(count, inner - (first < inner ? first : first % inner));
    for (i64 i = 0; i < run; i++) offsets[i] = start + i * step;
    offsets += run;
    first += run;
    count -= run;
  }
}

FN int is_one_axis(const Index *index) { return index->shape[0] * index->shape[1] == 1; }

FN int is_gapless(const Index *index, const i64 *strides) {
  return is_one_axis(index) && (strides[AXES - 1] == 1 || index->shape[AXES - 1] == 1);
}

/* Whether b is an ordinary matrix whose rows have no gaps, which tiles can read where it lies. */
FN int has_rows(const Product *job) { return is_gapless(&job->n, job->n.b) && is_one_axis(&job->k); }

static Status finish(const Share *share, i64 row, i64 rows, i64 column, i64 columns) {
  const Product *job = share->job;
  if (!job->has_epilogue) return OK;
  return tt_map_rectangle(job + 1, share->batch * extent(&job->m) + row, rows, column, columns);
}

#ifdef AS_BF16
#include "product_bf16.h"
#else
#include "product_tiles.h"
#include "product_dots.h"
#include "product_stream.h"

enum { ROW_UNIT = TILE_ROWS, COLUMN_UNIT = PANEL };

static Status multiply_share(const Share *share) {
  if (suits_dots(share->job)) return multiply_by_dots(share);
  return suits_stream(share->job) ? multiply_by_stream(share) : multiply_by_tiles(share);
}
#endif

typedef struct {
  const Product *job;
  i64 down, across; /* into how many shares each batch is cut */
} Grid;

FN i64 cut(i64 size, i64 unit, i64 part, i64 parts) {
  return part == parts ? size : part ? least(size, ceil_div(size, unit) * part / parts * unit) : 0;
}

static Status multiply_shares(const void *block, i64 begin, i64 end) {
  const Grid *grid = block;
  const Product *job = grid->job;
  const Index *batches = &job->batch;
  const i64 m = extent(&job->m), n = extent(&job->n);
  Status status = OK;
  for (i64 number = begin; number < end && status == OK; number++) {
    const i64 shares = grid->down * grid->across, batch = shares > 1 ? number / shares : number;
    const i64 part = number - batch * shares, row = part ? part / grid->across : 0, column = part - row * grid->across;
    Share share = {
        .job = job,
        .a = job->a + offset_of(batch, AXES, batches->shape, batches->a),
        .b = job->b + offset_of(batch, AXES, batches->shape, batches->b),
        .c = job->c + offset_of(batch, AXES, batches->shape, batches->c),
        .bias = job->bias ? job->bias + batch * job->bias_step : NULL,
        .batch = batch,
        .top = cut(m, ROW_UNIT, row, grid->down),
        .bottom = cut(m, ROW_UNIT, row + 1, grid->down),
        .left = cut(n, COLUMN_UNIT, column, grid->across),
        .right = cut(n, COLUMN_UNIT, column + 1, grid->across),
    };
    if (share.top == share.bottom || share.left == share.right) continue;
    status = multiply_share(&share);
  }
  return status;
}

/* The depth is never cut, so the result does not depend on the number of threads. No index may be empty. */
EXPORT Status product(const Product *job) {
  const i64 batches = extent(&job->batch), m = extent(&job->m), n = extent(&job->n), k = extent(&job->k);
  const i64 cost = batches * (m * n * k / (2 * LANES) + (m + n) * k / 4 + m * n / 4);
  const i64 threads = tt_threads_for(cost), shares = batches % threads == 0 || batches > 4 * threads ? 1 : threads;
  Grid best = {job, 1, 1};
  i64 best_time = -1;
  for (i64 down = 1; down <= shares; down++) {
    if (shares % down) continue;
    i64 rows = ceil_div(ceil_div(m, ROW_UNIT), down) * ROW_UNIT;
    i64 columns = ceil_div(ceil_div(n, COLUMN_UNIT), shares / down) * COLUMN_UNIT;
    i64 time = rows * columns + 4 * rows + 8 * columns; /* multiplying, reading a, and packing b */
    if (best_time >= 0 && time >= best_time) continue;
    best = (Grid){job, down, shares / down};
    best_time = time;
  }
  return tt_parallel(multiply_shares, &best, batches * shares, cost);
}
