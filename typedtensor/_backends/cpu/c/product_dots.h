/* The way to multiply when a and b both run along the depth and one of them is thin, as in a layer with few outputs
 * or few inputs in its batch. Each result is a dot product, nothing is packed, and the long side is read once.
 */

enum { THIN = 12, MAX_THIN_GROUP = 5, MAX_LONG_GROUP = 4, DOT_BAND = 64 };

static int suits_dots(const Product *job) {
  const Index *k = &job->k;
  if (!is_gapless(k, k->a) || !is_gapless(k, k->b) || !is_one_axis(&job->m) || !is_one_axis(&job->n)) return 0;
  return least(extent(&job->m), extent(&job->n)) <= THIN && extent(k) >= 4 * LANES;
}

/* Rows of a or of b. */
typedef struct {
  const T *start;
  i64 step, c_step;
} Rows;

FN void dot_group(const int longs, const int thins, Rows x, Rows y, i64 depth, T *c) {
  Vector sums[MAX_LONG_GROUP][MAX_THIN_GROUP];
  UNROLL for (int i = 0; i < longs; i++) UNROLL for (int j = 0; j < thins; j++) sums[i][j] = (Vector){0};
  i64 k = 0;
  for (; k + LANES <= depth; k += LANES) {
    Vector from_x[MAX_LONG_GROUP];
    UNROLL for (int i = 0; i < longs; i++) {
      from_x[i] = VECTOR_AT(x.start + i * x.step + k);
      __builtin_prefetch(x.start + (i + longs) * x.step + k);
    }
    UNROLL for (int j = 0; j < thins; j++) {
      Vector from_y = VECTOR_AT(y.start + j * y.step + k);
      KEEP_IN_REGISTER(from_y);
      UNROLL for (int i = 0; i < longs; i++) sums[i][j] += from_x[i] * from_y;
    }
  }
  UNROLL for (int i = 0; i < longs; i++)
    UNROLL for (int j = 0; j < thins; j++) c[i * x.c_step + j * y.c_step] = sum_of_lanes(sums[i][j]);
  for (; k < depth; k++)
    for (int i = 0; i < longs; i++)
      for (int j = 0; j < thins; j++) c[i * x.c_step + j * y.c_step] += x.start[i * x.step + k] * y.start[j * y.step + k];
}

typedef void DotFunction(Rows x, Rows y, i64 depth, T *c);

#define DOT_FUNCTION(LONGS, THINS) \
  static void dots_##LONGS##_##THINS(Rows x, Rows y, i64 depth, T *c) { dot_group(LONGS, THINS, x, y, depth, c); }
DOT_FUNCTION(4, 1) DOT_FUNCTION(2, 1) DOT_FUNCTION(2, 2) DOT_FUNCTION(2, 3) DOT_FUNCTION(2, 4) DOT_FUNCTION(2, 5)
static DotFunction *const dots_of_two[] = {dots_2_1, dots_2_2, dots_2_3, dots_2_4, dots_2_5};

FN Rows skip(Rows rows, i64 count) { return (Rows){rows.start + count * rows.step, rows.step, rows.c_step}; }

static void dot_rows(Rows x, i64 longs, Rows y, i64 thins, i64 depth, T *c) {
  const i64 group = even_piece(thins, MAX_THIN_GROUP, 1);
  i64 i = 0;
  if (thins == 1)
    for (; i + 4 <= longs; i += 4) dots_4_1(skip(x, i), y, depth, c + i * x.c_step);
  for (; i < longs; i += 2) {
    T spare[2][THIN];
    /* A last row on its own is paired with itself. */
    const int is_alone = i + 1 == longs;
    Rows pair = is_alone ? (Rows){skip(x, i).start, 0, THIN} : skip(x, i);
    Rows others = is_alone ? (Rows){y.start, y.step, 1} : y;
    T *to = is_alone ? spare[0] : c + i * x.c_step;
    for (i64 j = 0; j < thins; j += group)
      dots_of_two[least(group, thins - j) - 1](pair, skip(others, j), depth, to + j * others.c_step);
    if (is_alone)
      for (i64 j = 0; j < thins; j++) c[i * x.c_step + j * y.c_step] = spare[0][j];
  }
}

static Status multiply_by_dots(const Share *share) {
  const Product *job = share->job;
  const Rows a = {share->a, job->m.a[AXES - 1], job->m.c[AXES - 1]}, b = {share->b, job->n.b[AXES - 1], 1};
  const int a_is_long = extent(&job->m) > extent(&job->n);
  for (i64 row = share->top; row < share->bottom; row += DOT_BAND) {
    for (i64 column = share->left; column < share->right; column += DOT_BAND) {
      i64 rows = least(DOT_BAND, share->bottom - row), columns = least(DOT_BAND, share->right - column);
      T *c = share->c + row * a.c_step + column;
      if (a_is_long) dot_rows(skip(a, row), rows, skip(b, column), columns, extent(&job->k), c);
      else dot_rows(skip(b, column), columns, skip(a, row), rows, extent(&job->k), c);
      if (share->bias)
        for (i64 i = 0; i < rows; i++)
          for (i64 j = 0; j < columns; j++) c[i * a.c_step + j] += share->bias[column + j];
      Status status = finish(share, row, rows, column, columns);
      if (status != OK) return status;
    }
  }
  return OK;
}
