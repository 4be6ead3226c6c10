/* Attention on T, a block of queries at a time, so that no (queries, keys) matrix is ever whole. EXP is T's function.
 *
 * A block's scores lie transposed, as [key][query]. So vectors run along the queries whatever the heads' sizes are,
 * a softmax needs no sum across lanes, and keys and values are read as they lie. Backward computes the weights again.
 */
#include "prelude.h"
#include "runtime.h"
#include "sums.h"
#include "tile.h"

enum { AXES = 4, FEW_QUERIES = 3, DEPTH = 256 };

/* A batch of matrices. Only a mask and a bias have gaps within a row. */
typedef struct {
  void *data; /* NULL for what is left out */
  i64 batch[AXES], row, column;
} Matrices;

typedef struct {
  i64 batch[AXES], queries, keys, depth, width, causal, key;
  f64 scale, dropout;
  Matrices q, k, v, mask, bias;
  Matrices y; /* forward writes the result here, and backward reads its gradient */
  Matrices dq, dk, dv, dscores;
} Attention;

FN i64 start_of(const Attention *job, const Matrices *x, i64 head) { return offset_of(head, AXES, job->batch, x->batch); }
#define ROW(type, x, head, number) ((type *)job->x.data + start_of(job, &job->x, head) + (number) * job->x.row)

FN i64 heads_of(const Attention *job) { return job->batch[0] * job->batch[1] * job->batch[2] * job->batch[3]; }

FN i64 keys_seen_by(const Attention *job, i64 query) {
  return job->causal ? most(0, query + 1 + job->keys - job->queries) : job->keys;
}

FN T kept_factor(const Attention *job) { return job->dropout < 1 ? 1 / (1 - job->dropout) : 0; }

FN int is_dropped(i64 key, i64 position, T dropout) { return (T)uniform_f32(key, position) < dropout; }

/* A row that sees no key has weights of 0, and not NaN. */
FN T shift_for(T top) { return top == -INFINITE ? 0 : top; }
FN T share_for(T total) { return total == 0 ? 0 : 1 / total; }

FN T biased(T score, T bias) { return bias == -INFINITE ? bias : score + bias; }

/* ---- Products ---- */

#define TILE(ROWS, VECTORS)                                                               \
  static void tile_##ROWS##_##VECTORS(const Tile *tile, const T *b) {                     \
    if (VECTORS <= TILE_VECTORS) multiply_tile(ROWS, least(VECTORS, TILE_VECTORS), tile, b, NULL, 0); \
  }
TILE(4, 1) TILE(4, 2) TILE(4, 3) TILE(4, 4) TILE(6, 1) TILE(6, 2) TILE(6, 3) TILE(6, 4)
static void (*const tiles[2][4])(const Tile *, const T *) = {{tile_4_1, tile_4_2, tile_4_3, tile_4_4},
                                                             {tile_6_1, tile_6_2, tile_6_3, tile_6_4}};

/* c[i][j] = the sum over d of a[i * down + d * deep] * b[d][j], added to c if `adds`. The rows of b and of c have
 * `columns` elements, in whole vectors. */
static void multiply(const T *a, i64 down, i64 deep, const T *b, T *c, i64 rows, i64 columns, i64 depth, int adds) {
  i64 depths[DEPTH];
  T spare[PANEL] = {0}; /* for the rows by which a tile overhangs */
  for (i64 d = 0; d < least(DEPTH, depth); d++) depths[d] = d * deep;
  Tile tile = {.a_depths = depths, .b_step = columns};
  for (i64 first = 0; first == 0 || first < depth; first += DEPTH) {
    tile.depth = least(DEPTH, depth - first);
    tile.adds = adds || first > 0;
    for (i64 column = 0; column < columns; column += PANEL) {
      const i64 vectors = least(PANEL, columns - column) / LANES;
      for (i64 row = 0, height; row < rows; row += height) {
        const i64 left = rows - row;
        height = left <= 4 || left == 7 || left == 8 ? 4 : 6;
        UNROLL for (int i = 0; i < TILE_ROWS; i++) {
          tile.a[i] = a + (row + least(i, left - 1)) * down + first * deep;
          tile.c[i] = i < left ? c + (row + i) * columns + column : spare;
        }
        tiles[height == 6][vectors - 1](&tile, b + first * columns + column);
      }
    }
  }
}

/* to[j][i] = from[i][j], where the rows of `from` and of `to` lie these steps apart. */
static void transpose(const T *from, i64 from_step, i64 rows, i64 columns, T *restrict to, i64 to_step) {
  i64 i = 0;
  for (; i + 4 <= rows; i += 4) {
    const T *a = from + i * from_step, *b = a + from_step, *c = b + from_step, *d = c + from_step;
    i64 j = 0;
    for (; j + 4 <= columns; j += 4) transpose_quads(a + j, b + j, c + j, d + j, to + j * to_step + i, to_step);
    for (; j < columns; j++) QUAD_AT(to + j * to_step + i) = (Quad){a[j], b[j], c[j], d[j]};
  }
  for (; i < rows; i++)
    for (i64 j = 0; j < columns; j++) to[j * to_step + i] = from[i * from_step + j];
}

static void copy_rows(const T *from, i64 from_step, i64 rows, i64 columns, T *restrict to, i64 to_step, T factor) {
  for (i64 i = 0; i < rows; i++)
    for (i64 j = 0; j < columns; j++) to[i * to_step + j] = from[i * from_step + j] * factor;
}

FN void clear(T *x, i64 count) { __builtin_memset(x, 0, count * sizeof(T)); }

/* ---- A block of queries ---- */

typedef struct {
  i64 head, first, count; /* of its queries */
  i64 lanes;              /* `count` in whole vectors. The lanes past it compute with zeros */
  i64 keys;               /* that its last query sees */
  const T *k, *v;
  i64 k_row, v_row;
} Block;

#define EACH_VECTOR(t) for (i64 t = 0; t < block->lanes; t += LANES)
#define EACH_LANE(l, t) INDEPENDENT for (i64 l = t; l < t + LANES; l++)

/* Narrow blocks skip more of a short causal square, and keep long rows in the cache. */
FN i64 block_size(const Attention *job) {
  return (job->causal && job->queries <= 4 * PANEL) || job->keys > 2048 ? PANEL / 2 : PANEL;
}

FN i64 blocks_of(const Attention *job) { return ceil_div(job->queries, block_size(job)); }

/* Keys and values that several blocks read are first gathered, since rows that lie far apart evict each other. */
static void start_head(const Attention *job, Block *block, i64 head, T *k, T *v) {
  *block = (Block){head, .k = ROW(T, k, head, 0), .v = ROW(T, v, head, 0), .k_row = job->k.row, .v_row = job->v.row};
  if (blocks_of(job) <= 2) return;
  if (block->k_row != job->depth) copy_rows(block->k, block->k_row, job->keys, job->depth, k, job->depth, 1), block->k = k;
  if (block->v_row != job->width) copy_rows(block->v, block->v_row, job->keys, job->width, v, job->width, 1), block->v = v;
  block->k_row = job->depth, block->v_row = job->width;
}

FN void start_block(const Attention *job, Block *block, i64 number) {
  block->first = number * block_size(job);
  block->count = least(block_size(job), job->queries - block->first);
  block->lanes = round_up(block->count, LANES);
  block->keys = keys_seen_by(job, block->first + block->count - 1);
}

static void into_lanes(const Block *block, const T *rows, i64 step, i64 features, T *to) {
  if (block->count < block->lanes) clear(to, features * block->lanes);
  transpose(rows, step, block->count, features, to, block->lanes);
}

FN void scale_lanes(const Block *block, T *x, i64 rows, const T *factors) {
  for (i64 row = 0; row < rows; row++, x += block->lanes) EACH_VECTOR(t) VECTOR_AT(x + t) *= VECTOR_AT(factors + t);
}

static void apply_bias_and_masks(const Attention *job, const Block *block, T *restrict scores) {
  const i64 lanes = block->lanes, count = block->count;
  if (job->bias.data) {
    const T *bias = ROW(T, bias, block->head, block->first);
    const i64 down = job->bias.row, across = job->bias.column;
    for (i64 j = 0; j < block->keys; j++)
      for (i64 t = 0; t < count; t++) scores[j * lanes + t] = biased(scores[j * lanes + t], bias[t * down + j * across]);
  }
  if (job->mask.data) {
    const b8 *mask = ROW(b8, mask, block->head, block->first);
    const i64 down = job->mask.row, across = job->mask.column;
    for (i64 j = 0; j < block->keys; j++) {
      T *row = scores + j * lanes;
      if (down) for (i64 t = 0; t < count; t++) row[t] = mask[t * down + j * across] ? row[t] : -INFINITE;
      else if (!mask[j * across]) EACH_VECTOR(t) EACH_LANE(l, t) row[l] = -INFINITE;
    }
  }
  for (i64 j = keys_seen_by(job, block->first); j < block->keys; j++) {
    const i32 blind = j + job->queries - job->keys - block->first; /* the queries that come before this key */
    T *row = scores + j * lanes;
    EACH_VECTOR(t) EACH_LANE(l, t) row[l] = (i32)l < blind ? -INFINITE : row[l];
  }
}

/* Fills `weights` with exp(score - the query's largest), and `shares` with what makes those sum to 1. */
static void weigh(const Attention *job, const Block *block, T *q, T *restrict weights, T *restrict shares) {
  const i64 lanes = block->lanes;
  const T scale = job->scale;
  into_lanes(block, ROW(T, q, block->head, block->first), job->q.row, job->depth, q);
  for (i64 i = 0; i < job->depth * lanes; i += LANES) VECTOR_AT(q + i) *= scale;
  multiply(block->k, block->k_row, 1, q, weights, block->keys, lanes, job->depth, 0);
  apply_bias_and_masks(job, block, weights);

  EACH_VECTOR(t) {
    Vector top = (Vector){0} - INFINITE, total = {0};
    for (T *x = weights + t, *end = x + block->keys * lanes; x < end; x += lanes)
      top = select_lanes(VECTOR_AT(x) > top, VECTOR_AT(x), top);
    T shifts[LANES];
    EACH_LANE(l, 0) shifts[l] = shift_for(top[l]);
    for (i64 first = 0; first < block->keys; first += DEPTH) { /* in stretches, which lose less */
      Vector stretch = {0};
      for (i64 j = first; j < least(block->keys, first + DEPTH); j++) {
        T *x = weights + j * lanes + t;
        EACH_LANE(l, 0) x[l] = EXP(x[l] - shifts[l]);
        stretch += VECTOR_AT(x);
      }
      total += stretch;
    }
    EACH_LANE(l, 0) shares[t + l] = share_for(total[l]);
  }
}

/* Makes each weight that dropout takes negative, or zero with `factor` 0. */
static void mark_dropped(const Attention *job, const Block *block, T *restrict weights, T factor) {
  i64 starts[PANEL];
  const i64 key = job->key;
  const T dropout = job->dropout;
  for (i64 t = 0; t < block->lanes; t++) starts[t] = (block->head * job->queries + block->first + t) * job->keys;
  for (i64 j = 0; j < block->keys; j++, weights += block->lanes)
    EACH_VECTOR(t) EACH_LANE(l, t) weights[l] *= is_dropped(key, starts[l] + j, dropout) ? factor : 1;
}

/* Hands out parts of a thread's working memory. */
FN T *take(T **free, i64 count) { return (*free += round_up(count, LINE)) - round_up(count, LINE); }

FN i64 cost_of(const Attention *job) {
  return heads_of(job) * job->queries * job->keys * (2 * LANES + job->depth + job->width) / LANES;
}

/* ---- Forward ---- */

static Status forward_blocks(const void *words, i64 begin, i64 end) {
  const Attention *job = words;
  const i64 blocks = blocks_of(job), lanes = block_size(job), features = job->depth + job->width;
  T *free = tt_scratch(FOR_KERNEL, ((job->keys + lanes) * features + job->keys * lanes + 5 * LINE) * sizeof(T));
  if (!free) return NO_MEMORY;
  T *k = take(&free, job->keys * job->depth), *v = take(&free, job->keys * job->width);
  T *q = take(&free, job->depth * lanes), *y = take(&free, job->width * lanes), *weights = free, shares[PANEL];

  Block block = {.head = -1};
  for (i64 task = begin; task < end; task++) {
    if (task / blocks != block.head) start_head(job, &block, task / blocks, k, v);
    start_block(job, &block, task % blocks);
    weigh(job, &block, q, weights, shares);
    if (job->dropout) {
      mark_dropped(job, &block, weights, 0);
      for (i64 t = 0; t < block.lanes; t++) shares[t] *= kept_factor(job);
    }
    multiply(block.v, 1, block.v_row, weights, y, job->width, block.lanes, block.keys, 0);
    scale_lanes(&block, y, job->width, shares);
    transpose(y, block.lanes, job->width, block.count, ROW(T, y, block.head, block.first), job->y.row);
  }
  return OK;
}

/* The few queries of a step of generation would leave most lanes idle, so here vectors run along the features. */
static Status forward_rows(const void *words, i64 begin, i64 end) {
  const Attention *job = words;
  const i64 depth = job->depth, width = job->width;
  T *free = tt_scratch(FOR_KERNEL, (depth + job->keys + 2 * LINE) * sizeof(T));
  if (!free) return NO_MEMORY;
  T *q = take(&free, depth), *restrict weights = free;

  for (i64 row = begin; row < end; row++) {
    const i64 head = row / job->queries, query = row % job->queries, keys = keys_seen_by(job, query);
    const T *k = ROW(T, k, head, 0), *v = ROW(T, v, head, 0), *bias = job->bias.data ? ROW(T, bias, head, query) : NULL;
    const b8 *mask = job->mask.data ? ROW(b8, mask, head, query) : NULL;
    copy_rows(ROW(T, q, head, query), 0, 1, depth, q, 0, job->scale);
    for (i64 j = 0; j < keys; j++)
      weights[j] = !mask || mask[j * job->mask.column] ? row_dot(q, k + j * job->k.row, depth) : -INFINITE;
    for (i64 j = 0; bias && j < keys; j++)
      if (!mask || mask[j * job->mask.column]) weights[j] = biased(weights[j], bias[j * job->bias.column]);
    const T shift = shift_for(row_max(weights, keys));
    for (i64 j = 0; j < keys; j++) weights[j] = EXP(weights[j] - shift);
    const T share = share_for(row_sum(weights, keys)) * kept_factor(job);
    for (i64 j = 0; job->dropout && j < keys; j++) weights[j] *= !is_dropped(job->key, row * job->keys + j, job->dropout);

    T *restrict y = ROW(T, y, head, query);
    clear(y, width);
    for (i64 j = 0; j < keys; j++) {
      const T weight = weights[j] * share, *value = v + j * job->v.row;
      i64 e = 0;
      for (; e + LANES <= width; e += LANES) VECTOR_AT(y + e) += weight * VECTOR_AT(value + e);
      for (; e < width; e++) y[e] += weight * value[e];
    }
  }
  return OK;
}

EXPORT Status attend(const Attention *job) {
  if (job->queries <= FEW_QUERIES) return tt_parallel(forward_rows, job, heads_of(job) * job->queries, 4 * cost_of(job));
  return tt_parallel(forward_blocks, job, heads_of(job) * blocks_of(job), cost_of(job));
}

/* ---- Backward ---- */

/* From the gradient of the weights after dropout to that of the scores, in place. The weights lose what was dropped. */
static void through_softmax(const Block *block, T *restrict weights, T *restrict grads, const T *shares, T factor) {
  const i64 lanes = block->lanes, end = block->keys * lanes;
  const Vector zero = {0};
  EACH_VECTOR(t) {
    Vector dot = zero;
    for (i64 i = t; i < end; i += lanes) {
      const Vector weight = VECTOR_AT(weights + i) *= VECTOR_AT(shares + t);
      dot += weight * (VECTOR_AT(grads + i) = select_lanes(weight < zero, zero, VECTOR_AT(grads + i) * factor));
    }
    for (i64 i = t; i < end; i += lanes) {
      const Vector weight = VECTOR_AT(weights + i);
      VECTOR_AT(grads + i) = select_lanes(weight < zero, -weight, weight) * (VECTOR_AT(grads + i) - dot);
      VECTOR_AT(weights + i) = select_lanes(weight < zero, zero, weight * factor);
    }
  }
}

/* A head is one thread's, so that the sums over its queries have one order. */
static Status backward_heads(const void *words, i64 begin, i64 end) {
  const Attention *job = words;
  const i64 keys = job->keys, depth = job->depth, width = job->width, lanes = block_size(job);
  const i64 k_row = round_up(depth, LANES), v_row = round_up(width, LANES), features = k_row + v_row;
  T *free = tt_scratch(FOR_KERNEL, (2 * (keys + lanes) * features + 2 * keys * lanes + 10 * LINE) * sizeof(T));
  if (!free) return NO_MEMORY;
  T *k = take(&free, keys * depth), *v = take(&free, keys * width);
  T *dk = take(&free, keys * k_row), *dv = take(&free, keys * v_row);
  T *q_rows = take(&free, lanes * k_row), *grad_rows = take(&free, lanes * v_row);
  T *q = take(&free, depth * lanes), *grad = take(&free, width * lanes);
  T *weights = take(&free, keys * lanes), *dscores = free, shares[PANEL], scales[PANEL];
  for (i64 t = 0; t < PANEL; t++) scales[t] = job->scale;
  clear(q_rows, lanes * k_row), clear(grad_rows, lanes * v_row);

  for (i64 head = begin; head < end; head++) {
    Block block;
    start_head(job, &block, head, k, v);
    /* The last block sees every key, so it starts the sums. */
    for (i64 number = blocks_of(job) - 1, adds = 0; number >= 0; number--, adds = 1) {
      start_block(job, &block, number);
      const T *given = ROW(T, y, head, block.first);
      weigh(job, &block, q, weights, shares);
      if (job->dropout) mark_dropped(job, &block, weights, -1);
      into_lanes(&block, given, job->y.row, width, grad);
      multiply(block.v, block.v_row, 1, grad, dscores, block.keys, block.lanes, width, 0);
      through_softmax(&block, weights, dscores, shares, kept_factor(job));

      copy_rows(given, job->y.row, block.count, width, grad_rows, v_row, 1);
      multiply(weights, block.lanes, 1, grad_rows, dv, block.keys, v_row, block.count, adds);
      copy_rows(ROW(T, q, head, block.first), job->q.row, block.count, depth, q_rows, k_row, job->scale);
      multiply(dscores, block.lanes, 1, q_rows, dk, block.keys, k_row, block.count, adds);
      multiply(block.k, 1, block.k_row, dscores, q, depth, block.lanes, block.keys, 0);
      scale_lanes(&block, q, depth, scales);
      transpose(q, block.lanes, depth, block.count, ROW(T, dq, head, block.first), job->dq.row);
      if (job->dscores.data) {
        T *rows = ROW(T, dscores, head, block.first);
        if (block.keys < keys) clear(rows, block.count * keys);
        transpose(dscores, block.lanes, block.keys, block.count, rows, keys);
      }
    }
    copy_rows(dk, k_row, keys, depth, ROW(T, dk, head, 0), job->dk.row, 1);
    copy_rows(dv, v_row, keys, width, ROW(T, dv, head, 0), job->dv.row, 1);
  }
  return OK;
}

EXPORT Status attend_backward(const Attention *job) {
  return tt_parallel(backward_heads, job, heads_of(job), 3 * cost_of(job));
}
