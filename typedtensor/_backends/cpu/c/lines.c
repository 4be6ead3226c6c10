/* Kernels that walk each line of an array along one axis: argmax, scans and sorting.
 * Defined before this: T as stored, VALUE as computed, LOAD, STORE, and for scans TOTAL and the body COMBINE. */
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

FN TOTAL combine(TOTAL left, TOTAL right) { COMBINE }

static Status scan_lines(const void *block, i64 begin, i64 end) {
  const Lines *job = block;
  for (i64 line = begin; line < end; line++) {
    const T *x = x_line(job, line);
    T *out = (T *)job->out + out_line(job, line);
    TOTAL total = LOAD(x[0]);
    out[0] = x[0];
    for (i64 i = 1; i < job->length; i++) {
      total = combine(total, LOAD(x[i * job->x_step]));
      out[i * job->out_step] = STORE(total);
    }
  }
  return OK;
}

typedef struct {
  u64 key;
  i64 place;
} Item;

enum { KEY_BYTES = sizeof(VALUE), IS_SIGNED = KEY_BYTES > 1 };
enum { IS_FLOAT = _Generic((VALUE)0, f32: 1, f64: 1, default: 0) };

/* A number whose low KEY_BYTES order as the values do, with NaN last and the two zeros equal. */
FN u64 key_of(VALUE value) {
  const u64 sign = 1ULL << (8 * KEY_BYTES - 1), all = sign - 1 + sign;
  if (!IS_FLOAT) return ((u64)(i64)value ^ (IS_SIGNED ? sign : 0)) & all;
  if (value != value) return all;
  if (value == 0) return sign;
  const u64 bits = KEY_BYTES == 4 ? bits_of(value) : (u64)(word){.real = value}.integer;
  return bits ^ (bits & sign ? all : sign);
}

/* One pass of a radix sort. Returns 0, having done nothing, if all the keys have the same byte there. */
static int sort_by_byte(const Item *from, Item *to, i64 length, int shift) {
  i64 starts[256] = {0};
  for (i64 i = 0; i < length; i++) starts[from[i].key >> shift & 255]++;
  if (starts[from[0].key >> shift & 255] == length) return 0;
  for (i64 byte = 0, start = 0; byte < 256; byte++) {
    const i64 count = starts[byte];
    starts[byte] = start;
    start += count;
  }
  for (i64 i = 0; i < length; i++) to[starts[from[i].key >> shift & 255]++] = from[i];
  return 1;
}

/* Merges each two neighbouring runs of `run` items. The left one wins a tie, which keeps the sort stable. */
static void merge_runs(const Item *from, Item *to, i64 length, i64 run) {
  for (i64 start = 0; start < length; start += 2 * run) {
    i64 middle = least(start + run, length), end = least(start + 2 * run, length);
    i64 left = start, right = middle;
    while (left < middle && right < end) {
      const int overtakes = from[right].key < from[left].key;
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
    const i64 length = job->length, by_radix = length >= 32 * KEY_BYTES;
    const u64 flip = job->descending ? ~0ULL : 0;
    Item *from = items, *to = items + length;
    for (i64 i = 0; i < length; i++) from[i] = (Item){key_of(LOAD(x[i * job->x_step])) ^ flip, i};
    for (int pass = 0; by_radix ? pass < KEY_BYTES : 1LL << pass < length; pass++) {
      if (!by_radix) merge_runs(from, to, length, 1LL << pass);
      else if (!sort_by_byte(from, to, length, 8 * pass)) continue;
      Item *sorted = to;
      to = from;
      from = sorted;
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
