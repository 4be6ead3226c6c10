/* Gather and its transposes. Defined before this: T, as stored, or any unsigned integer of that size where elements
 * are only copied or summed. For `put`: PUT, its Move, and for COMBINE also VALUE, LOAD, STORE and the body MERGE. */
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

typedef enum { CHECK, READ, ADD, REPLACE, COMBINE } Move;

#ifdef MERGE
#include "prelude.h"
FN VALUE merged(VALUE left, VALUE right) { MERGE }
#endif

FN void move(T *there, T *here, const Move how) {
  if (how == READ) *here = *there;
  if (how == ADD) *there += *here;
  if (how == REPLACE) *there = *here;
#ifdef MERGE
  if (how == COMBINE) *there = STORE(merged(LOAD(*there), LOAD(*here)));
#endif
}

FN Status move_rows_as(const Gather *job, i64 begin, i64 end, const Move how, const i64 itemsize) {
  const i64 rank = job->rank, *shape = job->rest, columns = shape[rank - 1];
  const i64 table_step = shape[2 * rank - 1], list_step = shape[3 * rank - 1], index_step = shape[4 * rank - 1];
  const i64 size = job->size, step = job->step, wrap = job->wrap ? size : 0;
  const void *indices = job->index;
  for (i64 row = begin; row < end; row++) {
    T *restrict table = job->table + offset_of(row, rank - 1, shape, shape + rank);
    T *restrict list = job->list + offset_of(row, rank - 1, shape, shape + 2 * rank);
    const i64 index_row = offset_of(row, rank - 1, shape, shape + 3 * rank);
    for (i64 column = 0; column < columns; column++) {
      const i64 named = index_at(indices, itemsize, index_row + column * index_step);
      i64 index = named;
      if (__builtin_expect((u64)index >= (u64)size, 0)) {
        if (named >= 0 || named < -wrap) return tt_bad_index(named, size);
        index += size;
      }
      T *there = table + index * step;
      if (index_step) {
        move(there + column * table_step, list + column * list_step, how);
        continue;
      }
      if (table_step == 1 && list_step == 1) { /* the whole row has this index */
        INDEPENDENT for (i64 i = 0; i < columns; i++) move(there + i, list + i, how);
      } else {
        for (i64 i = 0; i < columns; i++) move(there + i * table_step, list + i * list_step, how);
      }
      break;
    }
  }
  return OK;
}

FN Status move_rows(const Gather *job, i64 begin, i64 end, const Move how) {
  if (job->index_itemsize == 8) return move_rows_as(job, begin, end, how, 8);
  return move_rows_as(job, begin, end, how, job->index_itemsize);
}

static i64 count_rows(const Gather *job) {
  i64 rows = 1;
  for (i64 axis = 0; axis < job->rank - 1; axis++) rows *= job->rest[axis];
  return rows;
}

/* On one thread, so that repeated indices take their turns in the same order every time. A compiled step may give a
 * model's buffer as the table, so a bad index must be found before anything is written. */
FN Status scatter(const Gather *job, const Move how) {
  const Status checked = move_rows(job, 0, count_rows(job), CHECK);
  return checked ? checked : move_rows(job, 0, count_rows(job), how);
}

#ifndef PUT
static Status gather_rows(const void *job, i64 begin, i64 end) { return move_rows(job, begin, end, READ); }

EXPORT Status gather(const Gather *job) {
  return tt_parallel(gather_rows, job, count_rows(job), count_rows(job) * job->rest[job->rank - 1]);
}

EXPORT Status scatter_add(const Gather *job) { return scatter(job, ADD); }
#else
EXPORT Status put(const Gather *job) { return scatter(job, PUT); }
#endif
