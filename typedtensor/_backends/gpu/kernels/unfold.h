/* Each thread reads one window of an image. It copies the window into `columns`, or pools it into `y`.
 *
 * With a `weight` for each place in the window, that is a depthwise convolution.
 */

KERNEL {
  START_ELEMENT()
#ifdef HAS_winners
  REAL best = 0;
  idx winner = -1;
#elif defined(HAS_y)
  REAL total = 0;
#endif
  for (idx i = 0; i < SIZE_DOWN; i++) {
    const idx row = p.row * STRIDE_DOWN + i * DILATION_DOWN - a.padding_top;
    for (idx j = 0; j < SIZE_RIGHT; j++) {
      const idx column = p.column * STRIDE_RIGHT + j * DILATION_RIGHT - a.padding_left;
      const int inside = row >= 0 && row < a.height && column >= 0 && column < a.width;
      const REAL value = inside ? READ(x, p.x + row * a.x_down + column * a.x_right) : 0;
#ifdef HAS_columns
      WRITE(columns, p.columns + (i * SIZE_RIGHT + j) * a.place_step, value);
#elif defined(HAS_winners)
      /* The first maximum wins, and the first NaN beats every number. */
      if (inside && (winner < 0 || value > best || (value != value && best == best))) {
        best = value;
        winner = i * SIZE_RIGHT + j;
      }
#elif defined(HAS_weight)
      total += value * READ(weight, p.weight + i * a.weight_down + j * a.weight_right);
#else
      total += value;
#endif
    }
  }
#ifdef HAS_winners
  WRITE(y, p.y, winner < 0 ? (REAL)-INFINITE : best);
  winners[p.winners] = winner < 0 ? 0 : winner;
#elif defined(HAS_bias)
  WRITE(y, p.y, total + READ(bias, p.bias));
#elif defined(HAS_weight)
  WRITE(y, p.y, total);
#elif defined(HAS_y)
  WRITE(y, p.y, total / (REAL)(SIZE_DOWN * SIZE_RIGHT));
#endif
}
