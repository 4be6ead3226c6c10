/* Combines the values of FORMULA over one part of a row: up to `part` elements, from `row.first` on. */

#define ELEMENT(x) x[p.x]

FN REAL combine(REAL left, REAL right) { COMBINATION }
GROUP_REDUCTION(group_combine, combine)

#define ACCUMULATE(total, element)  \
  {                                 \
    const idx position = element;   \
    AT(p, position)                 \
    FORMULA                         \
    total = combine(total, RESULT); \
  }

KERNEL {
  START_ROW()
  const idx end = length - row.first < a.part ? length : row.first + a.part;
  idx j = row.first + LANE;
  REAL total = IDENTITY;
#ifdef LARGE
  /* Four chains keep four loads in flight. */
  REAL second = IDENTITY, third = IDENTITY, fourth = IDENTITY;
  for (; j + 3 * LANES < end; j += 4 * LANES) {
    ACCUMULATE(total, j)
    ACCUMULATE(second, j + LANES)
    ACCUMULATE(third, j + 2 * LANES)
    ACCUMULATE(fourth, j + 3 * LANES)
  }
  total = combine(combine(total, second), combine(third, fourth));
#endif
  for (; j < end; j += LANES) ACCUMULATE(total, j)
  total = group_combine(total, scratch);
#ifdef DIVIDES
  total /= a.divisor;
#endif
  if (live && LANE == 0) WRITE(out, row.out, total);
}
