/* out = scale * left @ right + bias, for a processor, where barriers are slow and vectors fast.
 *
 * Each thread computes 4 rows of 16 columns. The rows of `right` have no gaps, and are padded to a multiple of 16.
 */

/* Fused where the processor can, which the function fma would emulate where it cannot. */
#pragma OPENCL FP_CONTRACT ON

#define ROWS 4
#define COLUMNS 16
#define STAGE 256

/* A vector at any address. PoCL does not inline vload16, and a call would spill every sum. */
typedef struct __attribute__((packed)) { VECTOR values; } Strip;

KERNEL {
  START_ELEMENT()
  /* Past the last row, the last one is computed again and not stored. */
  GLOBAL const TYPE_left* lines[ROWS];
  VECTOR totals[ROWS];
  UNROLL for (int i = 0; i < ROWS; i++) {
    lines[i] = left + p.left + (p.row + i < a.rows ? p.row + i : a.rows - 1) * a.left_down;
    totals[i] = 0;
  }

  /* Summing each stage apart loses less over a long axis. */
  for (idx start = 0; start < a.depth; start += STAGE) {
    const idx end = a.depth - start < STAGE ? a.depth : start + STAGE;
    VECTOR sums[ROWS];
    UNROLL for (int i = 0; i < ROWS; i++) sums[i] = 0;
    for (i64 k = start; k < end; k++) {
      const VECTOR strip = ((GLOBAL const Strip*)(right + p.right + p.column + k * a.right_deep))->values;
      UNROLL for (int i = 0; i < ROWS; i++) sums[i] += (VECTOR)LOAD_left(lines[i][k * a.left_deep]) * strip;
    }
    UNROLL for (int i = 0; i < ROWS; i++) totals[i] += sums[i];
  }

  for (int i = 0; i < ROWS && p.row + i < a.rows; i++) {
    const union { VECTOR together; REAL apart[COLUMNS]; } line = {totals[i] * a.scale};
    for (int j = 0; j < COLUMNS && p.column + j < a.columns; j++) {
      REAL value = line.apart[j];
#ifdef HAS_bias
      value += READ(bias, (p.column + j) * a.bias_step);
#endif
      WRITE(out, p.out + (p.row + i) * a.columns + p.column + j, value);
    }
  }
}
