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

typedef enum { NONE, READ, ADD, REPLACE, COMBINE } Move; /* the first two check the indices */
enum { AHEAD = 8 }; /* rows of the table that are fetched before their turn */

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

/* The first loop has no exit, so it vectorises. Only a row that fails it is searched. */
FN Status check_row(const Gather *job, i64 first, i64 count, const i64 step, const i64 itemsize) {
  const u64 below = job->wrap ? job->size : 0, range = below + job->size;
  u64 top = 0;
  for (i64 i = 0; i < count; i++) {
    const u64 shifted = index_at(job->index, itemsize, first + i * step) + below;
    top = shifted > top ? shifted : top;
  }
  for (i64 i = 0; top >= range; i++) {
    const i64 index = index_at(job->index, itemsize, first + i * step);
    if (index + below >= range) return tt_bad_index(index, job->size);
  }
  return OK;
}

FN Status move_rows_as(const Gather *job, i64 begin, i64 end, const Move how, const int is_plain) {
  const i64 rank = job->rank, *shape = job->rest, columns = shape[rank - 1];
  const i64 table_step = shape[2 * rank - 1], list_step = shape[3 * rank - 1];
  const i64 index_step = is_plain ? 1 : shape[4 * rank - 1], itemsize = is_plain ? 8 : job->index_itemsize;
  const i64 size = job->size, step = job->step, wrapped = job->wrap ? size : 0;
  const void *indices = job->index;
  i64 starts[3], left = 0; /* of the row in the table, the list and the index; and the rows until an axis ends */
  for (i64 row = begin, checked = 1LL << 62; row < end; row++, left--) {
    UNROLL for (int at = 0; at < 3; at++) {
      const i64 *strides = shape + (at + 1) * rank;
      starts[at] = left ? starts[at] + strides[rank - 2] : offset_of(row, rank - 1, shape, strides);
    }
    if (!left) left = rank > 1 ? shape[rank - 2] - row % shape[rank - 2] : 1;
    const i64 first = starts[2];
    if (how == NONE) {
      if (first != checked && check_row(job, checked = first, index_step ? columns : 1, index_step, itemsize))
        return BAD_INDEX;
      continue;
    }
    T *table = job->table + starts[0], *list = job->list + starts[1];
    if (index_step) {
      if (is_plain && step == 1 && table_step == 0 && list_step == 1) { /* along the last axis */
        const i64 *row_of_index = (const i64 *)indices + first;
        _Pragma("GCC unroll 4") for (i64 i = 0; i < columns; i++) {
          i64 place = row_of_index[i];
          if (__builtin_expect((u64)place >= size, 0) && (u64)(place += place < 0 ? wrapped : 0) >= size)
            return tt_bad_index(row_of_index[i], size);
          move(table + place, list + i, how);
        }
        continue;
      }
      for (i64 i = 0; i < columns; i++, table += table_step, list += list_step) {
        const i64 index = index_at(indices, itemsize, first + i * index_step), place = index + (wrapped & index >> 63);
        if (how == READ && (u64)place >= size) return tt_bad_index(index, size);
        move(table + place * step, list, how);
      }
      continue;
    }
    const i64 index = index_at(indices, itemsize, first), place = index + (wrapped & index >> 63); /* for the whole row */
    if (how == READ && (u64)place >= size) return tt_bad_index(index, size);
    if (left > AHEAD) { /* a bad index does no harm here */
      const u64 later = (u64)table + index_at(indices, itemsize, first + AHEAD * shape[4 * rank - 2]) * (step * sizeof(T));
      __builtin_prefetch((void *)later), __builtin_prefetch((void *)(later + least(columns * sizeof(T) - 1, 64)));
    }
    table += place * step;
    if (table_step == 1 && list_step == 1 && how == READ) {
      copy_bytes(list, table, columns * sizeof(T));
    } else if (table_step == 1 && list_step == 1) {
      INDEPENDENT for (i64 i = 0; i < columns; i++) move(table + i, list + i, how);
    } else {
      for (i64 i = 0; i < columns; i++) move(table + i * table_step, list + i * list_step, how);
    }
  }
  return OK;
}

/* Gapless int64 indices get a loop of their own. */
FN Status move_rows(const Gather *job, i64 begin, i64 end, const Move how) {
  const int is_plain = job->index_itemsize == 8 && job->rest[4 * job->rank - 1] == 1;
  return is_plain ? move_rows_as(job, begin, end, how, 1) : move_rows_as(job, begin, end, how, 0);
}

static i64 count_rows(const Gather *job) {
  i64 rows = 1;
  for (i64 axis = 0; axis < job->rank - 1; axis++) rows *= job->rest[axis];
  return rows;
}

/* On one thread, so that repeated indices take their turns in the same order every time. A compiled step may give a
 * model's buffer as the table, so a bad index must be found before anything is written. */
FN Status scatter(const Gather *job, const Move how) {
  const Status checked = move_rows(job, 0, count_rows(job), NONE);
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
