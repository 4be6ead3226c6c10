/* Combines out[index] with source along one axis, which has `size` elements that lie `step` apart.
 *
 * With ATOMIC each thread has one element. Without, it takes a whole line, which no other thread touches.
 */

FN REAL merged(REAL left, REAL right) { COMBINATION }

#define swap_i32 ATOMIC_SWAP
#define swap_f32(place, value) FLOAT_OF_BITS(ATOMIC_SWAP((GLOBAL u32*)(place), BITS_OF_FLOAT(value)))

KERNEL {
  START_ELEMENT()
  for (idx j = 0; j < a.count; j++) {
    const i64 named = index[p.index + j * a.index_step];
    if (named < a.lowest || named >= a.size) {
      report_index(fault, named, a.size);
      continue;
    }
    const idx place = p.out + (idx)(named < 0 ? named + a.size : named) * a.step;
    const REAL value = READ(source, p.source + j * a.source_step);
#ifdef CHOOSES
    /* A thread that has swapped out a better value puts that back, so the best one stays in the end. */
    for (REAL held = value;;) {
      const REAL old = FOR_REAL(swap_)(out + place, held), best = merged(held, old);
      if (best == held || held != held) break;
      held = best;
    }
#elif defined(ATOMIC)
    FOR_REAL(atomic_add_)(out + place, value);
#else
    WRITE(out, place, merged(READ(out, place), value));
#endif
  }
}
