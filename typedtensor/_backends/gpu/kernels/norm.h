/* Normalises each row, and keeps its mean and variance. Without CENTER the mean is 0. */

KERNEL {
  START_ROW()
  REAL mean = 0;
#ifdef CENTER
  /* Measured from the first element, the mean of a constant row is exact. */
  const REAL first = length ? READ(x, row.x) : 0;
  FOR_MY_SHARE(j) {
    AT(p, j)
    mean += READ(x, p.x) - first;
  }
  mean = first + group_sum(mean, scratch) / (REAL)a.length;
#endif

  /* A second pass, because the mean of the squares less the square of the mean cancels badly. */
  REAL variance = 0;
  FOR_MY_SHARE(j) {
    AT(p, j)
    const REAL deviation = READ(x, p.x) - mean;
    variance += deviation * deviation;
  }
  variance = group_sum(variance, scratch) / (REAL)a.length;

  const REAL scale = 1 / FOR_REAL(sqrt_)(variance + a.eps);
  FOR_MY_SHARE(j) {
    AT(p, j)
    REAL value = (READ(x, p.x) - mean) * scale;
#ifdef HAS_weight
    value *= READ(weight, p.weight);
#endif
#ifdef HAS_bias
    value += READ(bias, p.bias);
#endif
    WRITE(y, p.y, value);
  }
  if (live && LANE == 0) {
    means[row.means] = mean;
    variances[row.variances] = variance;
  }
}
