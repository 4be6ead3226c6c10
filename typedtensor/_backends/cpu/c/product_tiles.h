/* The general way to multiply. A block of b is packed into the panels that tile.h reads, and stays in the level 2
 * cache while all of a passes by.
 */
#include "tile.h"

enum {
  MAX_DEPTH = 384,
  /* Elements of b that are packed at once. Processors with the widest vectors have 1 MiB of level 2 cache or more. */
  BLOCK = ((VECTOR_BYTES == 64 ? 512 : 256) << 10) / sizeof(T),
  SMALL = (16 << 10) / sizeof(T),    /* a block of b that spans no more than this is as good as packed */
  MAX_WIDTH = 1024,
  BAND = 8 * TILE_ROWS,              /* rows of a that are looked up, and if need be packed, at once */
};

/* to = from + before. It is for short rows, where a loop's set-up would dominate. */
FN void add_short_row(T *to, const T *from, const T *before, i64 count) {
  if (count < 4) {
    UNROLL for (int j = 0; j < 3; j++)
      if (j < count) to[j] = from[j] + before[j];
    return;
  }
  /* The last four may overlap the ones before, so they are read first. */
  const Quad last = QUAD_AT(from + count - 4) + QUAD_AT(before + count - 4);
  UNROLL for (int j = 0; j < PANEL - 4; j += 4)
    if (j + 4 < count) QUAD_AT(to + j) = QUAD_AT(from + j) + QUAD_AT(before + j);
  QUAD_AT(to + count - 4) = last;
}

/* The last columns, which do not fill their packed panel. Unless they fill a tile, they go by way of a spare tile. */
static void multiply_edge(const Tile *tile, int rows, const T *panel, const T *bias, i64 column, i64 columns) {
  T spare[TILE_ROWS][PANEL];
  const int is_exact = columns == tile_width(rows, columns);
  Tile edge;
  for (int i = 0; i < rows; i++) {
    edge.a[i] = tile->a[i];
    edge.c[i] = is_exact ? tile->c[i] + column : spare[i];
  }
  edge.a_depths = tile->a_depths;
  edge.depth = tile->depth;
  edge.b_step = PANEL;
  edge.b_ahead = 8 * PANEL;
  edge.adds = is_exact && tile->adds;
  tile_for(rows, columns)(&edge, panel, is_exact ? bias : NULL, 0);
  for (int i = 0; i < rows && !is_exact; i++) {
    T *c = tile->c[i] + column;
    if (tile->adds || bias) add_short_row(c, spare[i], tile->adds ? c : bias, columns);
    else copy_bytes(c, spare[i], columns * sizeof(T));
  }
}

static int are_consecutive(const i64 *offsets, i64 count) {
  i64 differs = 0;
  for (i64 i = 1; i < count; i++) differs |= offsets[i] - offsets[i - 1] - 1;
  return !differs;
}

/* Copies b[depths[k] + columns[j]] to panels[j / PANEL][k][j % PANEL], and fills the last panel up with zeros. */
static void pack_b(const T *b, const i64 *depths, i64 depth, const i64 *columns, i64 width, T *restrict panels) {
  const i64 whole = width / PANEL * PANEL;
  for (i64 k = 0; whole < width && k < depth; k++) /* as far as a tile reads */
    UNROLL for (int v = 0; v < PANEL; v += LANES)
      if (v < PANEL / 2 || width - whole > PANEL / 2) VECTOR_AT(panels + whole * depth + k * PANEL + v) = (Vector){0};
  if (are_consecutive(columns, width)) {
    for (i64 k = 0; k < depth; k++) {
      const T *row = b + depths[k] + columns[0], *later = b + depths[least(k + 4, depth - 1)] + columns[0];
      for (i64 j = 0; j < whole; j += PANEL) {
        __builtin_prefetch(later + j);
        UNROLL for (int v = 0; v < PANEL; v += LANES)
          VECTOR_AT(panels + j * depth + k * PANEL + v) = VECTOR_AT(row + j + v);
      }
      copy_bytes(panels + whole * depth + k * PANEL, row + whole, (width - whole) * sizeof(T));
    }
    return;
  }
  const int is_transposed = are_consecutive(depths, depth);
  for (i64 j = 0; j < width; j += 4) {
    T *to = panels + j / PANEL * PANEL * depth + j % PANEL;
    const i64 count = least(4, width - j), *at = columns + j;
    i64 k = 0;
    if (count == 4 && are_consecutive(at, 4)) {
      for (; k < depth; k++) QUAD_AT(to + k * PANEL) = QUAD_AT(b + depths[k] + at[0]);
    } else if (count == 4 && is_transposed) {
      const T *from = b + depths[0];
      const i64 *later = columns + least(j + 8, width - 4);
      for (; k + 4 <= depth; k += 4) {
        __builtin_prefetch(from + later[k / 4 % 4] + k);
        transpose_quads(from + at[0] + k, from + at[1] + k, from + at[2] + k, from + at[3] + k, to + k * PANEL, PANEL);
      }
    } else if (count == 4) {
      for (; k < depth; k++) {
        const T *from = b + depths[k];
        QUAD_AT(to + k * PANEL) = (Quad){from[at[0]], from[at[1]], from[at[2]], from[at[3]]};
      }
    }
    for (; k < depth; k++)
      for (i64 i = 0; i < count; i++) to[k * PANEL + i] = b[depths[k] + at[i]];
  }
}

/* Copies a band of a transposed a, so that each tile reads one gapless run: strips[i / TILE_ROWS][k][i % TILE_ROWS]. */
static void pack_a(const T *a, const i64 *depths, i64 depth, i64 rows, T *restrict strips) {
  const i64 whole = rows / TILE_ROWS * TILE_ROWS;
  for (i64 k = 0; k < depth; k++) {
    const T *from = a + depths[k], *later = a + depths[least(k + 8, depth - 1)];
    T *to = strips + k * TILE_ROWS;
    UNROLL for (int i = 0; i <= BAND; i += LINE) __builtin_prefetch(later + i);
    for (i64 i = 0; i < whole; i += TILE_ROWS) __builtin_memcpy(to + i * depth, from + i, TILE_ROWS * sizeof(T));
    for (i64 i = whole; i < rows; i++) to[whole * depth + i - whole] = from[i];
  }
}

typedef struct {
  T panels[BLOCK], strips[BAND * MAX_DEPTH];
  i64 a_depths[MAX_DEPTH], b_depths[MAX_DEPTH], strip_depths[MAX_DEPTH], columns[MAX_WIDTH];
} Workspace;

/* A block of b, as the tiles read it. Its first `in_place` columns were not packed. */
typedef struct {
  i64 column, width, first, depth, in_place;
} Block;

static Status multiply_block(const Share *share, Workspace *space, Block block) {
  const Product *job = share->job;
  const int is_last = block.first + block.depth == extent(&job->k);
  const i64 b_step = job->k.b[AXES - 1], whole = block.width / PANEL * PANEL;
  const T *panels[MAX_WIDTH / PANEL];
  for (i64 j = 0; j < whole; j += PANEL) {
    if (!block.in_place) panels[j / PANEL] = space->panels + j * block.depth;
    else if (is_one_axis(&job->n)) panels[j / PANEL] = share->b + space->b_depths[0] + block.column + j;
    else panels[j / PANEL] = share->b + space->b_depths[0] + offset_of(block.column + j, AXES, job->n.shape, job->n.b);
  }
  const T *edge = space->panels + (whole - block.in_place) * block.depth;
  const T *bias = share->bias ? share->bias + block.column : NULL;
  Tile tile = {.depth = block.depth, .adds = block.first > 0};
  tile.b_step = block.in_place ? b_step : PANEL;
  tile.b_ahead = 8 * tile.b_step;

  for (i64 top = share->top; top < share->bottom; top += BAND) {
    const i64 height = least(BAND, share->bottom - top);
    i64 a_rows[BAND], c_rows[BAND];
    list_offsets(&job->m, job->m.a, top, height, a_rows);
    list_offsets(&job->m, job->m.c, top, height, c_rows);
    const i64 step = job->k.a[AXES - 1]; /* a multiple of 1 KiB leaves few sets of the cache to a strip */
    const int packs_a = step > 2 * LINE && (block.width > 2 * PANEL || step % (16 * LINE) == 0) && are_consecutive(a_rows, height);
    if (packs_a) {
      pack_a(share->a + a_rows[0], space->a_depths, block.depth, height, space->strips);
      for (i64 k = 0; k < block.depth; k++) space->strip_depths[k] = k * TILE_ROWS;
    }
    tile.a_depths = packs_a ? space->strip_depths : space->a_depths;

    for (i64 row = 0; row < height; row += TILE_ROWS) {
      const int rows = least(TILE_ROWS, height - row);
      for (int i = 0; i < rows; i++) {
        tile.a[i] = packs_a ? space->strips + row * block.depth + i : share->a + a_rows[row + i];
        tile.c[i] = share->c + c_rows[row + i] + block.column;
      }
      for (i64 j = 0; j < whole; j += PANEL)
        whole_tiles[rows - 1](&tile, panels[j / PANEL], bias ? bias + j : NULL, j);
      if (whole < block.width) multiply_edge(&tile, rows, edge, bias ? bias + whole : NULL, whole, block.width - whole);
    }
    Status status = is_last ? finish(share, top, height, block.column, block.width) : OK;
    if (status != OK) return status;
  }
  return OK;
}

/* Whether b has been packed beforehand: it is one panel after another, each as wide as a few of ours. */
static int is_in_panels(const Product *job) {
  const Index *n = &job->n, *k = &job->k;
  const i64 width = n->shape[AXES - 1];
  if (width % PANEL || width > 64 || n->b[AXES - 1] != 1 || k->b[AXES - 1] != width) return 0;
  for (i64 axis = AXES - 1, step = width; axis >= 0; step *= k->shape[axis--])
    if (k->shape[axis] > 1 && k->b[axis] != step) return 0;
  return 1;
}

static Status multiply_by_tiles(const Share *share) {
  const Product *job = share->job;
  const i64 k = extent(&job->k), n = share->right - share->left;
  Workspace *space = tt_scratch(FOR_PRODUCT, sizeof(Workspace));
  if (!space) return NO_MEMORY;

  const int is_small = has_rows(job) && k * __builtin_llabs(job->k.b[AXES - 1]) <= SMALL;
  const int stays = is_small || is_in_panels(job);
  const i64 depth = even_piece(k, MAX_DEPTH, 4);
  const i64 width = n <= PANEL ? PANEL : even_piece(n, least(MAX_WIDTH, BLOCK / depth / PANEL * PANEL), PANEL);

  for (i64 column = share->left; column < share->right; column += width) {
    Block block = {.column = column, .width = least(width, share->right - column)};
    block.in_place = stays ? block.width / PANEL * PANEL : 0;
    const i64 packed = block.width - block.in_place;
    list_offsets(&job->n, job->n.b, column + block.in_place, packed, space->columns);
    for (block.first = 0; block.first < k; block.first += depth) {
      block.depth = least(depth, k - block.first);
      list_offsets(&job->k, job->k.a, block.first, block.depth, space->a_depths);
      list_offsets(&job->k, job->k.b, block.first, block.depth, space->b_depths);
      if (packed) pack_b(share->b, space->b_depths, block.depth, space->columns, packed, space->panels);
      Status status = multiply_block(share, space, block);
      if (status != OK) return status;
    }
  }
  return OK;
}
