/* Runs a row function on rows that indices choose: it reads those of tables, and adds to those of the result.
 * On one thread, so that repeated indices add up in the same order every time. */
#include "runtime.h"

typedef void Row(i64 count, const word *slots, i64 position);

/* What a slot's place in memory gives the row function. */
typedef enum { AS_IT_IS, ONE_F32 = 4, ONE_F64 = 8 } Reading;

typedef struct {
  word value;
  i64 reading;
  const void *index; /* or NULL */
  i64 index_itemsize, wrap, size, step; /* the last two are the indexed axis's, with the step in bytes */
} Slot;

typedef struct {
  Row *row;
  i64 columns, slots, rank;
  Slot each[]; /* and then for each axis its size, and each slot's stride in bytes and its index's in elements */
} Job;

enum { BATCH = 64, AHEAD = 4 }; /* rows that are looked up at once, and how many of those a prefetch runs ahead */

/* One slot's values for `rows` rows. The strides are those of its memory and of its index. */
static Status look_up(const Slot *slot, const i64 *starts, const i64 *strides, i64 first, i64 rows, word *to,
                      i64 step) {
  const Slot own = *slot;
  for (i64 row = first; row < first + rows; row++, to += step) {
    word at = {.integer = own.value.integer + starts[0] + row * strides[0]};
    if (own.index) {
      const i64 named = index_at(own.index, own.index_itemsize, starts[1] + row * strides[1]);
      if (named >= own.size || named < (own.wrap ? -own.size : 0)) return tt_bad_index(named, own.size);
      at.integer += (named < 0 ? named + own.size : named) * own.step;
    }
    if (own.reading) at.real = own.reading == ONE_F32 ? *(f32 *)at.pointer : *(f64 *)at.pointer;
    *to = at;
  }
  return OK;
}

static Status pass(const Job *job, const int adds) {
  const i64 count = job->slots, rank = job->rank, *walk = (const i64 *)(job->each + count), line = 1 + 2 * count;
  const i64 *inner = walk + (rank - 1) * line, ahead = least(job->columns * 4, 256);
  i64 outer = 1, starts[2 * count];
  word slots[BATCH][count + 1];
  for (i64 axis = 0; axis < rank - 1; axis++) outer *= walk[axis * line];
  for (i64 number = 0; number < outer; number++) {
    for (i64 i = 0; i < 2 * count; i++) starts[i] = 0;
    for (i64 axis = rank - 2, rest = number; axis >= 0; rest /= walk[axis-- * line])
      for (i64 i = 0; i < 2 * count; i++) starts[i] += rest % walk[axis * line] * walk[axis * line + 1 + i];
    for (i64 first = 0; first < inner[0]; first += BATCH) {
      const i64 rows = least(BATCH, inner[0] - first);
      for (i64 i = 0; i < count; i++) {
        if (!adds && !job->each[i].index) continue;
        Status status = look_up(job->each + i, starts + 2 * i, inner + 1 + 2 * i, first, rows, *slots + i, count + 1);
        if (status != OK) return status;
      }
      for (i64 row = 0; adds && row < rows; row++) {
        for (i64 i = 0; i < count && row + AHEAD < rows; i++)
          for (i64 byte = 0; job->each[i].index && byte < ahead; byte += 64)
            __builtin_prefetch((char *)slots[row + AHEAD][i].pointer + byte);
        slots[row][count] = slots[row][count - 1]; /* the result's row is the last operand, and the output */
        job->row(job->columns, slots[row], 0);
      }
    }
  }
  return OK;
}

/* The result may be a model's buffer, so a bad index must be found before anything is written. */
EXPORT Status scatter_rows(const Job *job) {
  const Status checked = pass(job, 0);
  return checked ? checked : pass(job, 1);
}
