/* The way to multiply when a and b both run along the depth and one of them is thin, as in a layer with few outputs
 * or few inputs in its batch. Each result is a dot product, nothing is packed, and the long side is read once.
 */

enum { THIN_GROUP = 3, LONG_GROUP = 4, DOT_BAND = 256 };
enum { DOT_STRETCH = 8192 }; /* a long sum goes in stretches, so that it does not outgrow its terms */

static int suits_dots(const Product *job) {
  const Index *k = &job->k;
  if (!is_gapless(k, k->a) || !is_gapless(k, k->b) || !is_one_axis(&job->m) || !is_one_axis(&job->n)) return 0;
  /* Each result ends with a sum over the lanes, which only a long depth makes up for. */
  const i64 thin = least(extent(&job->m), extent(&job->n));
  return (thin <= 12 && extent(k) >= 4 * LANES) || (thin <= 32 && extent(k) >= 64 * LANES);
}

/* Rows of a or of b. */
typedef struct {
  const T *start;
  i64 step, c_step;
} Rows;

FN void dot_group(const int longs, const int thins, Rows x, Rows y, i64 depth, T *c, Ahead ahead) {
  i64 k = 0;
  while (k + LANES <= depth) {
    const i64 first = k, end = least(depth, k + DOT_STRETCH);
    Vector sums[LONG_GROUP][THIN_GROUP];
    UNROLL for (int i = 0; i < longs; i++) UNROLL for (int j = 0; j < thins; j++) sums[i][j] = (Vector){0};
    for (; k + LANES <= end; k += LANES, ahead.next += ahead.step) {
      Vector from_y[THIN_GROUP];
      UNROLL for (int j = 0; j < thins; j++) {
        from_y[j] = VECTOR_AT(y.start + j * y.step + k);
        KEEP_IN_REGISTER(from_y[j]);
      }
      UNROLL for (int i = 0; i < longs * LANES / thins; i += LINE) __builtin_prefetch(ahead.next + i, 0, 2);
      UNROLL for (int i = 0; i < longs; i++) {
        Vector from_x = VECTOR_AT(x.start + i * x.step + k);
        KEEP_IN_REGISTER(from_x);
        UNROLL for (int j = 0; j < thins; j++) sums[i][j] += from_x * from_y[j];
      }
    }
    UNROLL for (int i = 0; i < longs; i++) {
      UNROLL for (int j = 0; j < thins; j++) {
        T *sum = c + i * x.c_step + j * y.c_step;
        *sum = (first ? *sum : 0) + sum_of_lanes(sums[i][j]);
      }
    }
  }
  for (; k < depth; k++)
    for (int i = 0; i < longs; i++)
      for (int j = 0; j < thins; j++)
        c[i * x.c_step + j * y.c_step] += x.start[i * x.step + k] * y.start[j * y.step + k];
}

typedef void DotFunction(Rows x, Rows y, i64 depth, T *c, Ahead ahead);

#define DOT_FUNCTION(LONGS, THINS)                                                   \
  static void dots_##LONGS##_##THINS(Rows x, Rows y, i64 depth, T *c, Ahead ahead) { \
    dot_group(LONGS, THINS, x, y, depth, c, ahead);                                  \
  }
DOT_FUNCTION(1, 1) DOT_FUNCTION(1, 2) DOT_FUNCTION(1, 3) DOT_FUNCTION(4, 1) DOT_FUNCTION(4, 2) DOT_FUNCTION(4, 3)
static DotFunction *const single_dots[] = {dots_1_1, dots_1_2, dots_1_3};
static DotFunction *const grouped_dots[] = {dots_4_1, dots_4_2, dots_4_3};

FN Rows skip(Rows rows, i64 count) { return (Rows){rows.start + count * rows.step, rows.step, rows.c_step}; }

static void dot_rows(Rows x, i64 longs, Rows y, i64 thins, i64 depth, T *c) {
  const int passes = ceil_div(thins, THIN_GROUP), fewest = thins / passes, fuller = thins % passes;
  const i64 share = ceil_div(LONG_GROUP * LANES, passes); /* the passes over a group share the fetching of the next */
  i64 i = 0;
  if (passes == 1) {
    /* Memory is the limit. It is fastest at a few long runs, so a group takes rows that are far apart. */
    const i64 apart = longs / LONG_GROUP;
    for (i64 row = 0; row < apart; row++) {
      const Rows group = {skip(x, row).start, apart * x.step, apart * x.c_step};
      grouped_dots[thins - 1](group, y, depth, c + row * x.c_step, (Ahead){y.start, 0});
    }
    i = apart * LONG_GROUP;
  }
  for (; i < longs; i += i + LONG_GROUP <= longs ? LONG_GROUP : 1) {
    DotFunction *const *dots = i + LONG_GROUP <= longs ? grouped_dots : single_dots;
    Ahead ahead = {skip(x, i + LONG_GROUP).start, share};
    for (int pass = 0, j = 0; pass < passes; pass++, ahead.next += depth / LANES * share) {
      const int count = fewest + (pass < fuller);
      dots[count - 1](skip(x, i), skip(y, j), depth, c + i * x.c_step + j * y.c_step, ahead);
      j += count;
    }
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
