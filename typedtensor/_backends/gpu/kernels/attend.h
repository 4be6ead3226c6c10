/* From rows of attention scores x to their weights after dropout.
 *
 * For the backward pass it is given `grad`, the gradient of those weights, and also writes dx, that of the scores.
 */

#ifdef HAS_mask
#define UNMASKED(p) mask[p.mask]
#else
#define UNMASKED(p) 1
#endif
#ifdef HAS_bias
#define BIAS(p) ((REAL)READ(bias, p.bias))
#else
#define BIAS(p) 0
#endif
#define VISIBLE(p, j) (j <= row.query + a.lookahead && UNMASKED(p) && BIAS(p) != -INFINITE)
#define SCORE(p, j) (VISIBLE(p, j) ? x[p.x] + BIAS(p) : -INFINITE)

#ifdef DROPS
#define KEPT(j) ((REAL)uniform_f32(a.key, (i64)(row.number + a.first) * a.keys + j) < a.dropout ? 0 : a.factor)
#else
#define KEPT(j) 1
#endif

KERNEL {
  START_ROW()
  REAL top = -INFINITE;
  FOR_MY_SHARE(j) {
    AT(p, j)
    top = FOR_REAL(max_)(top, (REAL)SCORE(p, j));
  }
  top = group_max(top, scratch);
  if (top == -INFINITE) top = 0; /* a row that sees no key has weights of 0, and not NaN */

  /* Each thread reads back only what it has written. */
  REAL total = 0, dot = 0;
  FOR_MY_SHARE(j) {
    AT(p, j)
    const REAL weight = weights[p.weights] = FOR_REAL(exp_)(SCORE(p, j) - top);
    total += weight;
#ifdef HAS_grad
    dot += weight * (dx[p.dx] = grad[p.grad] * KEPT(j));
#endif
  }
  total = group_sum(total, scratch);
  const REAL share = total == 0 ? 0 : 1 / total;
#ifdef HAS_grad
  dot = group_sum(dot, scratch) * share;
#endif

  FOR_MY_SHARE(j) {
    AT(p, j)
    const REAL weight = weights[p.weights] * share;
    weights[p.weights] = weight * KEPT(j);
#ifdef HAS_grad
    dx[p.dx] = weight * (dx[p.dx] - dot);
#endif
  }
}
