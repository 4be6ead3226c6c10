/* out = scale * left @ right + bias, for a GPU that has no BLAS.
 *
 * A block of 16 x 16 threads computes a tile of 64 x 64, each thread 4 x 4 of it in registers. The operands pass
 * through shared memory DEPTH columns and rows at a time.
 */

#define TILE 64
#define SIDE 16
#define EACH (TILE / SIDE)
#define DEPTH 16

/* Neighbouring threads read along whichever axis of x is closer in memory. Outside the matrix there are zeros. */
#define STAGE(x, tile, first, size, step)                                                                \
  for (int cell = LOCAL_ID; cell < TILE * DEPTH; cell += BLOCK) {                                        \
    const int deep = a.x##_deep == 1;                                                                    \
    const int i = deep ? cell / DEPTH : cell % TILE, k = deep ? cell % DEPTH : cell / TILE;              \
    const int inside = first + i < size && start + k < a.depth;                                          \
    tile[k][i] = inside ? READ(x, p.x + (first + i) * step + (start + k) * a.x##_deep) : 0;              \
  }

KERNEL {
  /* The extra column spreads a tile's rows over the memory banks. */
  SHARED REAL lefts[DEPTH][TILE + 1];
  SHARED REAL rights[DEPTH][TILE + 1];
  SEEK_BUFFERS()
  Place p = {0};
  WALK(p, each, BLOCK_ID)
  const int down = LOCAL_ID / SIDE, across = LOCAL_ID % SIDE;

  REAL totals[EACH][EACH] = {{0}};
  for (idx start = 0; start < a.depth; start += DEPTH) {
    STAGE(left, lefts, p.row, a.rows, a.left_down)
    STAGE(right, rights, p.column, a.columns, a.right_across)
    BARRIER();
    /* Summing each stage apart loses less over a long axis. */
    REAL sums[EACH][EACH] = {{0}};
    for (int k = 0; k < DEPTH; k++) {
      UNROLL for (int i = 0; i < EACH; i++) {
        UNROLL for (int j = 0; j < EACH; j++) {
          sums[i][j] = FOR_REAL(fma_)(lefts[k][down + i * SIDE], rights[k][across + j * SIDE], sums[i][j]);
        }
      }
    }
    UNROLL for (int i = 0; i < EACH; i++) {
      UNROLL for (int j = 0; j < EACH; j++) totals[i][j] += sums[i][j];
    }
    BARRIER(); /* before the next stage overwrites the tiles */
  }

  UNROLL for (int i = 0; i < EACH; i++) {
    UNROLL for (int j = 0; j < EACH; j++) {
      const idx row = p.row + down + i * SIDE, column = p.column + across + j * SIDE;
      if (row >= a.rows || column >= a.columns) continue;
      REAL value = totals[i][j] * a.scale;
#ifdef HAS_bias
      value += READ(bias, column * a.bias_step);
#endif
      WRITE(out, p.out + row * a.columns + column, value);
    }
  }
}
