/* The way to multiply a few rows of a by a large b. Packing b would cost as much as the product, so it streams by
 * where it lies, some whole rows at a time, while the next rows are fetched in the order that memory likes best.
 */

enum { STREAM_TILES = 3, MAX_STREAM_DEPTH = 32 };

static int suits_stream(const Product *job) {
  const i64 n = extent(&job->n);
  return has_rows(job) && extent(&job->m) <= STREAM_TILES * TILE_ROWS && n >= 4 * PANEL && n * extent(&job->k) > SMALL;
}

static Status multiply_by_stream(const Share *share) {
  const Product *job = share->job;
  const i64 k = extent(&job->k), a_step = job->k.a[AXES - 1], b_step = job->k.b[AXES - 1];
  const i64 rows = share->bottom - share->top, width = share->right - share->left, whole = width / PANEL * PANEL;
  const T *bias = share->bias ? share->bias + share->left : NULL;
  i64 a_rows[STREAM_TILES * TILE_ROWS], c_rows[STREAM_TILES * TILE_ROWS], a_depths[MAX_STREAM_DEPTH];
  list_offsets(&job->m, job->m.a, share->top, rows, a_rows);
  list_offsets(&job->m, job->m.c, share->top, rows, c_rows);

  const int count = ceil_div(rows, TILE_ROWS);
  Tile tiles[STREAM_TILES];
  int heights[STREAM_TILES];
  for (int t = 0, row = 0; t < count; t++) {
    tiles[t] = (Tile){.a_depths = a_depths, .b_step = b_step, .b_ahead = PANEL};
    heights[t] = ceil_div(rows - row, count - t);
    for (int i = 0; i < heights[t]; i++, row++) {
      tiles[t].a[i] = share->a + a_rows[row];
      tiles[t].c[i] = share->c + c_rows[row] + share->left;
    }
  }

  /* With little to multiply, memory is the limit, and it prefers fewer rows at once. */
  const i64 stride = extent(&job->m) <= 4 ? 8 : MAX_STREAM_DEPTH;
  for (i64 first = 0; first < k; first += stride) {
    const i64 depth = least(stride, k - first);
    const T *b = share->b + first * b_step + share->left;
    for (i64 i = 0; i < depth; i++) a_depths[i] = (first + i) * a_step;
    for (int t = 0; t < count; t++) tiles[t].depth = depth, tiles[t].adds = first > 0;

    const T *next_row = b + stride * b_step;
    for (i64 j = 0, fetched = 0; j < whole; j += PANEL) {
      for (int t = 0; t < count; t++) {
        for (i64 i = t; i < stride; i += count) {
          UNROLL for (int line = 0; line < PANEL; line += LINE) __builtin_prefetch(next_row + fetched + line, 0, 2);
          if ((fetched += PANEL) == whole) next_row += b_step, fetched = 0;
        }
        whole_tiles[heights[t] - 1](&tiles[t], b + j, bias ? bias + j : NULL, j);
      }
    }
    if (whole == width) continue;
    T edge[MAX_STREAM_DEPTH][PANEL] = {0};
    for (i64 i = 0; i < depth; i++) __builtin_memcpy(edge[i], b + i * b_step + whole, (width - whole) * sizeof(T));
    for (int t = 0; t < count; t++)
      multiply_edge(&tiles[t], heights[t], edge[0], bias ? bias + whole : NULL, whole, width - whole);
  }
  return finish(share, share->top, rows, share->left, width);
}
