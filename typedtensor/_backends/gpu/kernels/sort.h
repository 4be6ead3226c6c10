/* One pass of a stable merge sort of packed rows, in which each thread finds the new place of one key.
 *
 * The first pass sorts runs of `run` keys by counting. Each later one merges pairs of sorted runs.
 */

/* NaN is the largest. */
FN int less(REAL left, REAL right) { return left < right || (right != right && left == left); }

/* Whether the key at `other` comes before mine. Equal keys keep their order. */
#define BEATS(other) beats(READ(keys, row + (other)), mine, (other) < me, a.descending)
FN int beats(REAL theirs, REAL mine, int earlier, int descending) {
  const REAL left = descending ? mine : theirs, right = descending ? theirs : mine;
  return earlier ? !less(right, left) : less(left, right);
}

KERNEL {
  SEEK_BUFFERS()
  if (THREAD >= a.elements) return;
  const idx me = THREAD % a.length, row = THREAD - me;
  const idx start = me - me % a.run;
  const REAL mine = READ(keys, THREAD);
#ifdef HAS_order
  const i64 origin = order[THREAD];
  const idx partner = me / a.run % 2 ? start - a.run : start + a.run;
  idx low = partner, high = a.length - partner < a.run ? a.length : partner + a.run;
  while (low < high) {
    const idx middle = low + (high - low) / 2;
    if (BEATS(middle)) low = middle + 1;
    else high = middle;
  }
  const idx place = (partner < start ? partner : start) + (me - start) + (low - partner);
#else
  const i64 origin = me;
  const idx end = a.length - start < a.run ? a.length : start + a.run;
  idx place = start;
  for (idx other = start; other < end; other++) place += BEATS(other);
#endif
  new_keys[row + place] = keys[THREAD];
  new_order[row + place] = origin;
}
