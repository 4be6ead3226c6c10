/* out = scale * left @ right + bias, for a processor, where barriers are slow and vectors fast.
 *
 * Each thread computes 4 rows of 16 columns. The rows of `right` have no gaps, and are padded to a multiple of 16.
 */

/* Fused where the processor can, which the function fma would emulate where it cannot. */
#pragma OPENCL FP_CONTRACT ON

#define ROWS 4
#define COLUMNS 16
#define STAGE 256

KERNEL {
  START_ELEMENT()
  /* Past the last row, the last one is computed again and not stored. */
  idx starts[ROWS];
  VECTOR totals[ROWS];
  UNROLL for (int i = 0; i < ROWS; i++) {
    starts[i] = p.left + (p.row + i < a.rows ? p.row + i : a.rows - 1) * a.left_down;
    totals[i] = 0;
  }

  /* Summing each stage apart loses less over a long axis. */
  for (idx start = 0; start < a.depth; start += STAGE) {
    const idx end = a.depth - start < STAGE ? a.depth : start + STAGE;
    VECTOR sums[ROWS];
    UNROLL for (int i = 0; i < ROWS; i++) sums[i] = 0;
    for (idx k = start; k < end; k++) {
      const VECTOR strip = vload16(0, right + p.right + k * a.right_deep + p.column);
      UNROLL for (int i = 0; i < ROWS; i++) sums[i] += (VECTOR)READ(left, starts[i] + k * a.left_deep) * strip;
    }
    UNROLL for (int i = 0; i < ROWS; i++) totals[i] += sums[i];
  }

  REAL values[ROWS][COLUMNS];
  UNROLL for (int i = 0; i < ROWS; i++) vstore16(totals[i] * a.scale, 0, values[i]);
  for (int i = 0; i < ROWS && p.row + i < a.rows; i++) {
    for (int j = 0; j < COLUMNS && p.column + j < a.columns; j++) {
#ifdef HAS_bias
      values[i][j] += READ(bias, (p.column + j) * a.bias_step);
#endif
      WRITE(out, p.out + (p.row + i) * a.columns + p.column + j, values[i][j]);
    }
  }
}
