/* Kernels that walk each line of an array along one axis: argmax, running sums and sorting.
 * Defined before this: T as stored, VALUE as computed, TOTAL for sums, LOAD and STORE. */
#include "prelude.h"
#include "runtime.h"

typedef struct {
  const T *x;
  void *out;
  i64 descending;
  i64 length, x_step, out_step;
  i64 lines, rank;
  i64 rest[]; /* of the other axes: shape[rank], x's strides[rank], out's strides[rank] */
} Lines;

FN const T *x_line(const Lines *job, i64 line) {
  return job->x + offset_of(line, job->rank, job->rest, job->rest + job->rank);
}

FN i64 out_line(const Lines *job, i64 line) { return offset_of(line, job->rank, job->rest, job->rest + 2 * job->rank); }

static Status locate_lines(const void *block, i64 begin, i64 end) {
  const Lines *job = block;
  for (i64 line = begin; line < end; line++) {
    const T *x = x_line(job, line);
    VALUE best = LOAD(x[0]);
    i64 place = 0;
    for (i64 i = 1; i < job->length && best == best; i++) {
      VALUE value = LOAD(x[i * job->x_step]);
      if (job->descending ? value <= best : value >= best) continue;
      best = value;
      place = i;
    }
    ((i64 *)job->out)[out_line(job, line)] = place;
  }
  return OK;
}

static Status scan_lines(const void *block, i64 begin, i64 end) {
  const Lines *job = block;
  for (i64 line = begin; line < end; line++) {
    const T *x = x_line(job, line);
    T *out = (T *)job->out + out_line(job, line);
    TOTAL total = 0;
    for (i64 i = 0; i < job->length; i++) {
      total += (TOTAL)LOAD(x[i * job->x_step]);
      out[i * job->out_step] = STORE(total);
    }
  }
  return OK;
}

typedef struct {
  VALUE value;
  i64 place;
} Item;

FN int is_less(VALUE a, VALUE b) { return (a < b) | ((b != b) & (a == a)); }

/* Merges each two neighbouring runs of `run` items. The left one wins a tie, which keeps the sort stable. */
static void merge_runs(const Item *from, Item *to, i64 length, i64 run, int descending) {
  for (i64 start = 0; start < length; start += 2 * run) {
    i64 middle = least(start + run, length), end = least(start + 2 * run, length);
    i64 left = start, right = middle;
    while (left < middle && right < end) {
      VALUE a = from[left].value, b = from[right].value;
      int overtakes = descending ? is_less(a, b) : is_less(b, a);
      *to++ = from[overtakes ? right : left];
      right += overtakes;
      left += !overtakes;
    }
    while (left < middle) *to++ = from[left++];
    while (right < end) *to++ = from[right++];
  }
}

/* The items are not kept in scratch, which would stay with its thread however long the lines were. */
static Status sort_lines(const void *block, i64 begin, i64 end) {
  const Lines *job = block;
  Item *items = job->length >> 56 ? NULL : __builtin_malloc(2 * job->length * sizeof(Item));
  if (!items) return NO_MEMORY;
  for (i64 line = begin; line < end; line++) {
    const T *x = x_line(job, line);
    Item *from = items, *to = items + job->length;
    for (i64 i = 0; i < job->length; i++) from[i] = (Item){LOAD(x[i * job->x_step]), i};
    for (i64 run = 1; run < job->length; run *= 2) {
      merge_runs(from, to, job->length, run, job->descending);
      Item *merged = to;
      to = from;
      from = merged;
    }
    i64 *out = (i64 *)job->out + out_line(job, line);
    for (i64 i = 0; i < job->length; i++) out[i * job->out_step] = from[i].place;
  }
  __builtin_free(items);
  return OK;
}

EXPORT Status locate(const Lines *job) { return tt_parallel(locate_lines, job, job->lines, job->lines * job->length); }
EXPORT Status scan(const Lines *job) { return tt_parallel(scan_lines, job, job->lines, 3 * job->lines * job->length); }
EXPORT Status sort(const Lines *job) { return tt_parallel(sort_lines, job, job->lines, 50 * job->lines * job->length); }
