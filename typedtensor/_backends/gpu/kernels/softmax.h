/* Softmax of each row, or with LOG its logarithm.
 *
 * For cross entropy, `losses` gets minus the result at each row's label, and there is no y.
 */

KERNEL {
  START_ROW()
  /* Subtracting the row's maximum changes nothing, and keeps exp from overflowing. */
  REAL top = -INFINITE;
  FOR_MY_SHARE(j) {
    AT(p, j)
    top = FOR_REAL(max_)(top, READ(x, p.x));
  }
  top = group_max(top, scratch);

  REAL total = 0;
  FOR_MY_SHARE(j) {
    AT(p, j)
    total += FOR_REAL(exp_)(READ(x, p.x) - top);
  }
  total = group_sum(total, scratch);

#ifdef LOG
  const REAL log_total = FOR_REAL(log_)(total);
#define RESULT(p) (READ(x, p.x) - top - log_total)
#else
#define RESULT(p) (FOR_REAL(exp_)(READ(x, p.x) - top) / total)
#endif
#ifndef HAS_labels
  FOR_MY_SHARE(j) {
    AT(p, j)
    WRITE(y, p.y, RESULT(p));
  }
#else
  if (live && LANE == 0) {
    const i64 label = labels[row.labels];
#ifdef IGNORED
    if (label == IGNORED) {
      WRITE(losses, row.losses, (REAL)0);
      return;
    }
#endif
    if (label < 0 || label >= length) {
      report_index(fault, label, length);
      WRITE(losses, row.losses, (REAL)NOT_A_NUMBER);
    } else {
      AT(p, label)
      WRITE(losses, row.losses, -RESULT(p));
    }
  }
#endif
}
