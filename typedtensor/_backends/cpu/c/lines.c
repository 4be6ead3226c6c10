/* Kernels that walk each line of an array along one axis: argmax, scans and sorting.
 * Defined before this: T as stored, VALUE as computed, LOAD, STORE, the unsigned KEY, and for scans TOTAL and COMBINE. */
#include "prelude.h"
#include "runtime.h"

typedef struct {
  const T *x;
  void *out;
  i64 descending, start, count; /* a sort gives only these places of the order */
  i64 length, x_step, out_step;
  i64 lines, rank;
  i64 rest[]; /* of the other axes: shape[rank], x's strides[rank], out's strides[rank] */
} Lines;

FN const T *x_line(const Lines *job, i64 line) {
  return job->x + offset_of(line, job->rank, job->rest, job->rest + job->rank);
}

FN i64 out_line(const Lines *job, i64 line) { return offset_of(line, job->rank, job->rest, job->rest + 2 * job->rank); }

/* Goes from line to line, and divides only where the innermost of the other axes ends. */
typedef struct {
  i64 line, left, out;
  const T *x;
} Cursor;

FN Cursor before_line(i64 line) { return (Cursor){line - 1, 1}; }

FN void next_line(const Lines *job, Cursor *at) {
  const i64 *last = job->rest + job->rank - 1;
  at->line++;
  if (--at->left) at->x += last[job->rank], at->out += last[2 * job->rank];
  else *at = (Cursor){at->line, job->rank ? *last - at->line % *last : 1, out_line(job, at->line), x_line(job, at->line)};
}

/* Most blocks hold nothing of interest, which a vectorised loop can tell. */
enum { BLOCK = 32 };

FN int any_beats(const T *x, VALUE best, int descending) {
  int below = 0, above = 0;
  for (int i = 0; i < BLOCK; i++) below += LOAD(x[i]) <= best, above += LOAD(x[i]) >= best;
  return (descending ? below : above) < BLOCK;
}

static Status locate_lines(const void *block, i64 begin, i64 end) {
  const Lines *job = block;
  for (Cursor at = before_line(begin); at.line + 1 < end;) {
    next_line(job, &at);
    const T *x = at.x;
    VALUE best = LOAD(x[0]);
    i64 place = 0;
    for (i64 start = 0; start < job->length && best == best; start += BLOCK) {
      const i64 stop = least(start + BLOCK, job->length);
      if (job->x_step == 1 && stop - start == BLOCK && !any_beats(x + start, best, job->descending)) continue;
      for (i64 i = start; i < stop && best == best; i++) {
        VALUE value = LOAD(x[i * job->x_step]);
        if (job->descending ? value <= best : value >= best) continue;
        best = value;
        place = i;
      }
    }
    ((i64 *)job->out)[at.out] = place;
  }
  return OK;
}

FN TOTAL combine(TOTAL left, TOTAL right) { COMBINE }

/* Each step waits for the one before it, so `count` lines take their steps together. */
FN void scan_together(const Lines *job, Cursor *cursor, const int count) {
  const i64 length = job->length, x_step = job->x_step, out_step = job->out_step;
  const T *x[4];
  T *out[4];
  TOTAL totals[4];
  UNROLL for (int at = 0; at < count; at++) {
    next_line(job, cursor);
    x[at] = cursor->x, out[at] = (T *)job->out + cursor->out;
    totals[at] = LOAD(out[at][0] = x[at][0]);
  }
  for (i64 i = 1; i < length; i++) {
    UNROLL for (int at = 0; at < count; at++) totals[at] = combine(totals[at], LOAD(x[at][i * x_step]));
    UNROLL for (int at = 0; at < count; at++) out[at][i * out_step] = STORE(totals[at]);
  }
}

static Status scan_lines(const void *job, i64 line, i64 end) {
  Cursor cursor = before_line(line);
  for (; line + 4 <= end; line += 4) scan_together(job, &cursor, 4);
  for (; line < end; line++) scan_together(job, &cursor, 1);
  return OK;
}

typedef struct {
  u64 key;
  i64 place;
} Item;

enum { KEY_BYTES = sizeof(VALUE), IS_SIGNED = KEY_BYTES > 1 };
enum { IS_FLOAT = _Generic((VALUE)0, f32: 1, f64: 1, default: 0) };

/* A number that orders as the values do, with NaN last and the two zeros equal. */
FN KEY key_of(VALUE value) {
  const KEY sign = (KEY)1 << (8 * KEY_BYTES - 1), all = sign - 1 + sign;
  if (!IS_FLOAT) return ((KEY)(i64)value ^ (IS_SIGNED ? sign : 0)) & all;
  const KEY bits = KEY_BYTES == 4 ? bits_of(value + 0) : wide_bits_of(value + 0); /* -0.0 + 0 is 0.0 */
  return value != value ? all : bits ^ (bits & sign ? all : sign);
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

/* Returns whichever of the two arrays holds the sorted items. */
static Item *sorted(Item *from, Item *to, i64 length) {
  const i64 by_radix = length >= 32 * KEY_BYTES;
  if (length <= 16) { /* each item's place is the number of those before it, which takes no branch to count */
    for (i64 i = 0; i < length; i++) {
      i64 place = 0;
      for (i64 j = 0; j < length; j++) place += (from[j].key < from[i].key) | ((from[j].key == from[i].key) & (j < i));
      to[place] = from[i];
    }
    return to;
  }
  for (int pass = 0; by_radix ? pass < KEY_BYTES : 1LL << pass < length; pass++) {
    if (!by_radix) merge_runs(from, to, length, 1LL << pass);
    else if (!sort_by_byte(from, to, length, 8 * pass)) continue;
    Item *done = to;
    to = from;
    from = done;
  }
  return from;
}

/* No key above this is among the first `count`: it is the worst of the best keys of that many parts. */
static KEY bound_of_first(const KEY *keys, i64 length, i64 count) {
  KEY bound = 0;
  for (i64 part = 0, size = length / count; part < count; part++, keys += size) {
    KEY best = keys[0];
    for (i64 i = 0; i < size; i++) best = keys[i] < best ? keys[i] : best;
    bound = best > bound ? best : bound;
  }
  return bound;
}

/* Narrows [*low, *high] to the buckets of a histogram that hold the wanted places. Returns how many keys are left. */
static i64 narrow(const KEY *keys, i64 length, i64 start, i64 count, KEY *low, KEY *high) {
  enum { BUCKETS = 256 };
  const KEY from = *low, range = *high - from;
  const int shift = range < BUCKETS ? 0 : 56 - __builtin_clzll(range);
  i64 sizes[BUCKETS + 1] = {0}, before = 0, first = 0;
  for (i64 i = 0; i < length; i++) before += keys[i] < from;
  for (i64 i = 0; i < length; i++)
    if ((KEY)(keys[i] - from) <= range) sizes[(KEY)(keys[i] - from) >> shift]++;
  for (; before + sizes[first] <= start; first++) before += sizes[first];
  i64 last = first, left = sizes[first];
  while (before + left < start + count) left += sizes[++last];
  *low = from + ((KEY)first << shift);
  if (last < (i64)(range >> shift)) *high = from + ((KEY)(last + 1) << shift) - 1;
  return left;
}

/* The items that can end up in the wanted places, in their own order. `*start` loses those that sort before them. */
static i64 candidates(const KEY *keys, i64 length, i64 *start, i64 count, Item *items) {
  KEY low = 0, high = -1;
  if (!*start && 16 * count <= length) {
    high = bound_of_first(keys, length, count);
  } else if (length >= 256 && 2 * count <= length) {
    low = high = keys[0];
    for (i64 i = 0; i < length; i++) low = keys[i] < low ? keys[i] : low, high = keys[i] > high ? keys[i] : high;
    for (int turn = 0; turn < 2 && narrow(keys, length, *start, count, &low, &high) > 2 * count + length / 16;) turn++;
  }
  const KEY range = high - low;
  i64 kept = 0;
  for (i64 first = 0; first < length; first += BLOCK) {
    const i64 stop = least(first + BLOCK, length);
    int below = 0, inside = 0;
    for (i64 i = first; i < stop; i++) below += keys[i] < low, inside += (KEY)(keys[i] - low) <= range;
    *start -= below;
    for (i64 i = first; inside && i < stop; i++) {
      items[kept] = (Item){keys[i], i};
      kept += (KEY)(keys[i] - low) <= range;
    }
  }
  return kept;
}

/* The items are not kept in scratch, which would stay with its thread however long the lines were. */
static Status sort_lines(const void *block, i64 begin, i64 end) {
  const Lines *job = block;
  const i64 length = job->length, step = job->x_step;
  const KEY flip = job->descending ? -1 : 0;
  Item *items = length >> 56 ? NULL : __builtin_malloc(2 * length * sizeof(Item));
  if (!items) return NO_MEMORY;
  KEY *keys = (KEY *)(items + length); /* they are spent by the time that sorting needs their room */
  for (i64 line = begin; line < end; line++) {
    const T *x = x_line(job, line);
    if (step == 1) INDEPENDENT for (i64 i = 0; i < length; i++) keys[i] = key_of(LOAD(x[i])) ^ flip;
    else for (i64 i = 0; i < length; i++) keys[i] = key_of(LOAD(x[i * step])) ^ flip;
    i64 start = job->start, *out = (i64 *)job->out + out_line(job, line);
    const i64 kept = candidates(keys, length, &start, job->count, items);
    const Item *order = sorted(items, items + length, kept);
    for (i64 i = 0; i < job->count; i++) out[i * job->out_step] = order[start + i].place;
  }
  __builtin_free(items);
  return OK;
}

EXPORT Status locate(const Lines *job) { return tt_parallel(locate_lines, job, job->lines, job->lines * job->length); }
EXPORT Status scan(const Lines *job) { return tt_parallel(scan_lines, job, job->lines, 3 * job->lines * job->length); }
EXPORT Status sort(const Lines *job) { return tt_parallel(sort_lines, job, job->lines, 50 * job->lines * job->length); }
