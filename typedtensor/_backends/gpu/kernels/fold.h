/* The reverse of unfold.h. Each thread sums what the windows over one pixel hold for it, so none needs an atomic.
 *
 * `grad` has a value for each place in each window, or with a `place_step` of 0 one for the whole window, which
 * goes to the place that `winners` names or is shared out, evenly with AVERAGE and else by `weight`.
 */

KERNEL {
  START_ELEMENT()
  REAL total = 0;
  for (idx i = 0; i < SIZE_DOWN; i++) {
    const idx top = p.row + a.padding_top - i * DILATION_DOWN, row = top / STRIDE_DOWN;
    if (top < 0 || top != row * STRIDE_DOWN || row >= a.rows) continue;
    for (idx j = 0; j < SIZE_RIGHT; j++) {
      const idx left = p.column + a.padding_left - j * DILATION_RIGHT, column = left / STRIDE_RIGHT;
      if (left < 0 || left != column * STRIDE_RIGHT || column >= a.columns) continue;
      const idx place = i * SIZE_RIGHT + j;
#ifdef HAS_winners
      if (winners[p.winners + row * a.winners_down + column * a.winners_right] != place) continue;
#endif
      REAL value = READ(grad, p.grad + place * a.place_step + row * a.grad_down + column * a.grad_right);
#ifdef HAS_weight
      value *= READ(weight, p.weight + i * a.weight_down + j * a.weight_right);
#endif
      total += value;
    }
  }
#ifdef AVERAGE
  total /= (REAL)(SIZE_DOWN * SIZE_RIGHT);
#endif
  WRITE(dx, p.dx, total);
}
