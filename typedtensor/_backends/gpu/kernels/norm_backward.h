/* The gradient of a norm's input: (g - mean(g) - z * mean(g * z)) * scale, where z is the normalised input. */

#define Z(p) ((READ(x, p.x) - mean) * scale)
#ifdef HAS_weight
#define G(p) (READ(grad, p.grad) * READ(weight, p.weight))
#else
#define G(p) READ(grad, p.grad)
#endif

KERNEL {
  START_ROW()
  const REAL mean = means[row.means];
  const REAL scale = 1 / FOR_REAL(sqrt_)(variances[row.variances] + a.eps);
  REAL mean_g = 0, mean_gz = 0;
  FOR_MY_SHARE(j) {
    AT(p, j)
#ifdef CENTER
    mean_g += G(p);
#endif
    mean_gz += G(p) * Z(p);
  }
#ifdef CENTER
  mean_g = group_sum(mean_g, scratch) / (REAL)a.length;
#endif
  mean_gz = group_sum(mean_gz, scratch) / (REAL)a.length;

  FOR_MY_SHARE(j) {
    AT(p, j)
    WRITE(dx, p.dx, (G(p) - mean_g - Z(p) * mean_gz) * scale);
  }
}
