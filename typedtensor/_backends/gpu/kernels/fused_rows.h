/* Maps and reductions over one row. LOOPS passes over it once for each total that the next one needs, and ENDS stores
 * what there is one of for each row. FUNCTIONS combine totals. REAL is the widest of their types. */

FUNCTIONS

KERNEL {
  START_ROW()
  LOOPS
  if (live && LANE == 0) {
    ENDS
  }
}
