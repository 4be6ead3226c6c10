/* out[index] += source along one axis, which has `size` elements that lie `step` apart.
 *
 * With ATOMIC each thread adds one element. Without, it adds a whole line, which no other thread touches.
 */

KERNEL {
  START_ELEMENT()
  for (idx j = 0; j < a.count; j++) {
    const i64 named = index[p.index + j * a.index_step];
    if (named < a.lowest || named >= a.size) {
      report_index(fault, named, a.size);
      continue;
    }
    GLOBAL REAL* total = out + p.out + (idx)(named < 0 ? named + a.size : named) * a.step;
    const REAL value = READ(source, p.source + j * a.source_step);
#ifdef ATOMIC
    FOR_REAL(atomic_add_)(total, value);
#else
    *total += value;
#endif
  }
}
