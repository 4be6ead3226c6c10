/* A scan over one part of a row, LANES elements at a time. `ends` has the scan's result at each part's end. */

FN REAL combine(REAL left, REAL right) { COMBINATION }

KERNEL {
  START_ROW()
  REAL carry = IDENTITY;
#ifdef HAS_ends
  if (row.first > 0) carry = ends[row.ends - a.ends_step];
#endif
  /* The number of turns is the same for the whole block, because of the barriers. */
  for (idx start = 0; start < a.part; start += LANES) {
    const idx j = row.first + start + LANE;
    const int inside = j < length && start + LANE < a.part;
    AT(p, inside ? j : 0)
    REAL value = inside ? (REAL)READ(x, p.x) : IDENTITY;
    REAL whole = value;
#if LANES > 1
    scratch[LOCAL_ID] = value;
    BARRIER();
    for (int distance = 1; distance < LANES; distance *= 2) {
      if (LANE >= distance) value = combine(scratch[LOCAL_ID - distance * SPACING], value);
      BARRIER();
      scratch[LOCAL_ID] = value;
      BARRIER();
    }
    whole = scratch[LOCAL_ID + (LANES - 1 - LANE) * SPACING];
    BARRIER();
#endif
    if (inside) WRITE(y, p.y, combine(carry, value));
    carry = combine(carry, whole);
  }
}
