/* The gradient of softmax, or with LOG of its logarithm, from the result y. */

KERNEL {
  START_ROW()
  REAL total = 0;
  FOR_MY_SHARE(j) {
    AT(p, j)
#ifdef LOG
    total += READ(grad, p.grad);
#else
    total += READ(grad, p.grad) * READ(y, p.y);
#endif
  }
  total = group_sum(total, scratch);

  FOR_MY_SHARE(j) {
    AT(p, j)
#ifdef LOG
    WRITE(dx, p.dx, READ(grad, p.grad) - FOR_REAL(exp_)(READ(y, p.y)) * total);
#else
    WRITE(dx, p.dx, READ(y, p.y) * (READ(grad, p.grad) - total));
#endif
  }
}
