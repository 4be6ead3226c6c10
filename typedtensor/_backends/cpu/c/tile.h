/* The innermost loop of products and convolutions. A tile of c stays in registers while elements of a, broadcast one
 * by one, meet the rows of a panel of b. */
#pragma once
#include "vector.h"

enum { TILE_ROWS = 6, TILE_VECTORS = REGISTERS / 8, PANEL = TILE_VECTORS * LANES };

typedef struct {
  const T *a[TILE_ROWS];
  T *c[TILE_ROWS];
  const i64 *a_depths; /* the offset in a row of a for each step of the depth */
  i64 depth;
  i64 b_step, b_ahead; /* to b's next row, and to the row to prefetch */
  int adds;            /* whether c already holds the sum over the depth before */
} Tile;

FN void multiply_tile(const int rows, const int vectors, const Tile *tile, const T *b, const T *bias, i64 column) {
  Vector sums[TILE_ROWS][TILE_VECTORS];
  UNROLL for (int i = 0; i < rows; i++) {
    __builtin_prefetch(tile->c[i] + column + vectors * LANES - 1, 1);
    UNROLL for (int j = 0; j < vectors; j++) sums[i][j] = (Vector){0};
  }
  const i64 b_step = tile->b_step, b_ahead = tile->b_ahead;
  _Pragma("GCC unroll 2") for (const i64 *at = tile->a_depths, *end = at + tile->depth; at < end; at++, b += b_step) {
    Vector row[TILE_VECTORS];
    UNROLL for (int j = 0; j < vectors; j++) row[j] = VECTOR_AT(b + j * LANES);
    UNROLL for (int j = 0; j < vectors * LANES; j += LINE) __builtin_prefetch(b + b_ahead + j);
    UNROLL for (int i = 0; i < rows; i++) {
      T element = tile->a[i][*at];
      UNROLL for (int j = 0; j < vectors; j++) sums[i][j] += element * row[j];
    }
  }
  UNROLL for (int i = 0; i < rows; i++) {
    T *c = tile->c[i] + column;
    const T *before = tile->adds ? c : bias;
    if (before) UNROLL for (int j = 0; j < vectors; j++) sums[i][j] += VECTOR_AT(before + j * LANES);
    UNROLL for (int j = 0; j < vectors; j++) VECTOR_AT(c + j * LANES) = sums[i][j];
  }
}

typedef void TileFunction(const Tile *tile, const T *b, const T *bias, i64 column);

/* For each number of rows, a function for a whole panel and one for half of it. */
#define TILE_FUNCTIONS(ROWS)                                                                \
  static void half_tile_##ROWS(const Tile *tile, const T *b, const T *bias, i64 column) {   \
    multiply_tile(ROWS, TILE_VECTORS / 2, tile, b, bias, column);                           \
  }                                                                                         \
  static void whole_tile_##ROWS(const Tile *tile, const T *b, const T *bias, i64 column) {  \
    multiply_tile(ROWS, TILE_VECTORS, tile, b, bias, column);                               \
  }
TILE_FUNCTIONS(1) TILE_FUNCTIONS(2) TILE_FUNCTIONS(3) TILE_FUNCTIONS(4) TILE_FUNCTIONS(5) TILE_FUNCTIONS(6)
static TileFunction *const half_tiles[] = {half_tile_1, half_tile_2, half_tile_3,
                                           half_tile_4, half_tile_5, half_tile_6};
static TileFunction *const whole_tiles[] = {whole_tile_1, whole_tile_2, whole_tile_3,
                                            whole_tile_4, whole_tile_5, whole_tile_6};

/* Nearly all tiles have every row, so only those get a function for each other width. More would slow the build. */
static void narrow_tile(const Tile *tile, const T *b, const T *bias, i64 column) {
  if (TILE_VECTORS == 4) multiply_tile(TILE_ROWS, 1, tile, b, bias, column);
}

static void three_quarter_tile(const Tile *tile, const T *b, const T *bias, i64 column) {
  if (TILE_VECTORS == 4) multiply_tile(TILE_ROWS, TILE_VECTORS - 1, tile, b, bias, column);
}

/* The columns of the narrowest tile that covers these, and its function. */
FN i64 tile_width(int rows, i64 columns) {
  return round_up(least(columns, PANEL), TILE_VECTORS == 4 && rows == TILE_ROWS ? LANES : PANEL / 2);
}

FN TileFunction *tile_for(int rows, i64 columns) {
  const i64 width = tile_width(rows, columns);
  if (width % (PANEL / 2)) return width == LANES ? narrow_tile : three_quarter_tile;
  return (width == PANEL ? whole_tiles : half_tiles)[rows - 1];
}
