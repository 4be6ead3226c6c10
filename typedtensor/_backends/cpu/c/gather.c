/* Gather and scatter-add. Defined before this: T, an unsigned integer or a float of the elements' size. */
#include "runtime.h"

/* The table is the side that is indexed, and the list the side that has the index's shape. */
typedef struct {
  T *table, *list;
  const void *index;
  i64 index_itemsize, wrap;
  i64 size, step; /* of the table's indexed axis */
  i64 rank;       /* at least 1 */
  i64 rest[];     /* shape[rank], then the strides[rank] of the table (0 on the indexed axis), the list and the index */
} Gather;

FN Status move_rows(const Gather *job, i64 begin, i64 end, const int scatter) {
  const i64 rank = job->rank, *shape = job->rest, columns = shape[rank - 1];
  const i64 table_step = shape[2 * rank - 1], list_step = shape[3 * rank - 1], index_step = shape[4 * rank - 1];
  const i64 run = index_step == 0 ? columns : 1; /* elements that share one index */
  for (i64 row = begin; row < end; row++) {
    T *table = job->table + offset_of(row, rank - 1, shape, shape + rank);
    T *list = job->list + offset_of(row, rank - 1, shape, shape + 2 * rank);
    i64 index_row = offset_of(row, rank - 1, shape, shape + 3 * rank);
    for (i64 column = 0; column < columns; column += run) {
      i64 index = index_at(job->index, job->index_itemsize, index_row + column * index_step);
      if (index >= job->size || index < (job->wrap ? -job->size : 0)) return tt_bad_index(index, job->size);
      T *restrict there = table + (index < 0 ? index + job->size : index) * job->step + column * table_step;
      T *restrict here = list + column * list_step;
      if (run > 1 && table_step == 1 && list_step == 1) {
        for (i64 i = 0; i < run; i++) scatter ? (there[i] += here[i]) : (here[i] = there[i]);
      } else {
        for (i64 i = 0; i < run; i++, there += table_step, here += list_step)
          scatter ? (*there += *here) : (*here = *there);
      }
    }
  }
  return OK;
}

static i64 count_rows(const Gather *job) {
  i64 rows = 1;
  for (i64 axis = 0; axis < job->rank - 1; axis++) rows *= job->rest[axis];
  return rows;
}

static Status gather_rows(const void *job, i64 begin, i64 end) { return move_rows(job, begin, end, 0); }

EXPORT Status gather(const Gather *job) {
  return tt_parallel(gather_rows, job, count_rows(job), count_rows(job) * job->rest[job->rank - 1]);
}

/* On one thread, so that repeated indices add up in the same order every time. */
EXPORT Status scatter_add(const Gather *job) { return move_rows(job, 0, count_rows(job), 1); }
