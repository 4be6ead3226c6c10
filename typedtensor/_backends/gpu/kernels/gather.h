/* out = x[index] along one axis, which has `size` elements that lie `step` apart. */

KERNEL {
  START_ELEMENT()
  const i64 named = index[p.index];
  if (named < a.lowest || named >= a.size) {
    report_index(fault, named, a.size);
    out[p.out] = 0;
    return;
  }
  out[p.out] = x[p.x + (idx)(named < 0 ? named + a.size : named) * a.step];
}
