/* Combines out[index] with source along one axis, which has `size` elements that lie `step` apart.
 *
 * With ATOMIC each thread adds one element. Without, it takes a whole line, which no other thread touches.
 */

FN REAL merged(REAL left, REAL right) { COMBINATION }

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
#ifdef ATOMIC
    FOR_REAL(atomic_add_)(out + place, value);
#else
    WRITE(out, place, merged(READ(out, place), value));
#endif
  }
}
