/* Products whose operands are rounded to bfloat16 as they are packed, and summed in float32 by AMX or AVX-512 BF16.
 *
 * Both read tiles of 16 x 16 pairs, where a pair is two neighbours in depth. A tile of a has a row of a in each of its
 * rows, and a tile of b has a column of b in each of its columns.
 */
#if defined(__AVX512BF16__) && defined(__AVX512BW__) && defined(__AVX512VL__)
#include <immintrin.h>

#if defined(__AMX_BF16__) && defined(__linux__) && !defined(WITHOUT_AMX)
#define HAS_AMX
#endif

enum { SIDE = 16, ROW_UNIT = 2 * SIDE, COLUMN_UNIT = 2 * SIDE, STEP = 2 * SIDE };
enum { MAX_STEPS = 20, BLOCK_TILES = 512, MAX_COLUMNS = 1024 };

typedef struct {
  __m512i rows[SIDE];
} Pairs;

static int uses_amx;

/* Whether this processor can run the kernel. Linux hands out AMX's registers only to a process that asks. */
EXPORT i64 start_bf16(void) {
#ifdef HAS_AMX
  i64 refused;
  __asm__ volatile("syscall" : "=a"(refused) : "a"(158 /* arch_prctl */), "D"(0x1023), "S"(18) : "rcx", "r11", "memory");
  uses_amx = !refused;
#endif
  return 1;
}

/* Up to 16 offsets along one index, as runs of neighbours in memory, each of which is one masked load. */
typedef struct {
  int size, runs;
  __mmask16 masks[SIDE];
  i64 starts[SIDE], offsets[SIDE];
} Span;

static void find_spans(const Index *index, const i64 *strides, i64 first, i64 end, i64 count, Span *spans) {
  for (Span *span = spans; span < spans + count; span++, first += SIDE) {
    span->size = most(0, least(SIDE, end - first));
    span->runs = 0;
    list_offsets(index, strides, first, span->size, span->offsets);
    for (int i = 0; i < span->size; i++) {
      if (!i || span->offsets[i] != span->offsets[i - 1] + 1) {
        span->masks[span->runs] = 0;
        span->starts[span->runs++] = span->offsets[i] - i;
      }
      span->masks[span->runs - 1] |= 1 << i;
    }
  }
}

FN __m512 load_run(__m512 others, __mmask16 mask, const OPERAND *at) {
  if (sizeof(OPERAND) == sizeof(f32)) return _mm512_mask_loadu_ps(others, mask, at);
  return (__m512)_mm512_mask_slli_epi32((__m512i)others, mask, _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(mask, at)), 16);
}

FN __m512 load_span(const OPERAND *x, const Span *span) {
  __m512 values = _mm512_setzero_ps();
  for (int run = 0; run < span->runs; run++) values = load_run(values, span->masks[run], x + span->starts[run]);
  return values;
}

FN __m512i rounded(__m512 low, __m512 high) { return (__m512i)_mm512_cvtne2ps_pbh(high, low); }

/* A round that shuffles the two halves together, four times over, is a transpose. */
FN void transpose_pairs(__m512i *v) {
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
  UNROLL for (int round = 0; round < 4; round++) {
    __m512i next[SIDE];
    UNROLL for (int i = 0; i < SIDE; i++)
      next[i] = _mm512_permutex2var_epi32(v[i / 2], i % 2 ? high : low, v[i / 2 + SIDE / 2]);
    UNROLL for (int i = 0; i < SIDE; i++) v[i] = next[i];
  }
}

/* One tile, from rows of a or columns of b and two spans of depth. It is read along whichever has longer runs. */
static void pack_tile(const OPERAND *x, const Span *lines, const Span *depths, int is_b, Pairs *to) {
  const __m512 zero = _mm512_setzero_ps();
  const int depth = depths[0].size + depths[1].size;
  const int along_depth = (depths[0].runs + depths[1].runs) * lines->size <= lines->runs * depth;
  __m512i v[SIDE];
  if (along_depth && lines->size == SIDE && depths[0].runs == 1 && depths[1].runs == 1) {
    const OPERAND *first = x + depths[0].starts[0], *second = x + depths[1].starts[0];
    const __mmask16 mask = depths[1].masks[0];
    UNROLL for (int i = 0; i < SIDE; i++)
      v[i] = rounded(load_run(zero, 0xFFFF, first + lines->offsets[i]), load_run(zero, mask, second + lines->offsets[i]));
  } else if (along_depth) {
    for (int i = 0; i < SIDE; i++)
      v[i] = i < lines->size ? rounded(load_span(x + lines->offsets[i], depths), load_span(x + lines->offsets[i], depths + 1))
                             : (__m512i)zero;
  } else {
    const __m512i together = _mm512_add_epi32(
        _mm512_mullo_epi32(_mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15), _mm512_set1_epi32(0x10001)),
        _mm512_set1_epi32(SIDE << 16));
    if (depth == STEP && lines->runs == 1) {
      const OPERAND *start = x + lines->starts[0];
      const __mmask16 mask = lines->masks[0];
      UNROLL for (int d = 0; d < STEP; d += 2) {
        const i64 *at = depths[d / SIDE].offsets + d % SIDE;
        v[d / 2] = _mm512_permutexvar_epi16(together, rounded(load_run(zero, mask, start + at[0]), load_run(zero, mask, start + at[1])));
      }
    } else {
      for (int d = 0; d < STEP; d += 2) {
        const i64 *at = depths[d / SIDE].offsets + d % SIDE;
        const __m512 even = d < depth ? load_span(x + at[0], lines) : zero, odd = d + 1 < depth ? load_span(x + at[1], lines) : zero;
        v[d / 2] = _mm512_permutexvar_epi16(together, rounded(even, odd));
      }
    }
  }
  if (along_depth == is_b) transpose_pairs(v);
  UNROLL for (int i = 0; i < SIDE; i++) to->rows[i] = v[i];
}

typedef f32 Sums[ROW_UNIT][COLUMN_UNIT];

/* a and b are each two strips of `steps` tiles. Only with `is_wide` is b's second strip there. */
#ifdef HAS_AMX
static void multiply_by_amx(const Pairs *a, const Pairs *b, i64 steps, int is_wide, Sums sums) {
  __asm__ volatile("" ::: "memory"); /* gcc's tile loads do not say that they read memory */
  _tile_zero(0); _tile_zero(1); _tile_zero(2); _tile_zero(3);
  for (i64 step = 0; step < steps; step++) {
    _tile_loadd(4, a + step, 64);
    _tile_stream_loadd(6, b + step, 64);
    _tile_dpbf16ps(0, 4, 6);
    _tile_loadd(5, a + steps + step, 64);
    _tile_dpbf16ps(2, 5, 6);
    if (!is_wide) continue;
    _tile_stream_loadd(7, b + steps + step, 64);
    _tile_dpbf16ps(1, 4, 7);
    _tile_dpbf16ps(3, 5, 7);
  }
  _tile_stored(0, &sums[0][0], sizeof sums[0]);
  _tile_stored(2, &sums[SIDE][0], sizeof sums[0]);
  if (!is_wide) return;
  _tile_stored(1, &sums[0][SIDE], sizeof sums[0]);
  _tile_stored(3, &sums[SIDE][SIDE], sizeof sums[0]);
}
#endif

FN void multiply_by_vectors(const Pairs *a, const Pairs *b, i64 steps, const int strips, Sums sums) {
  enum { ROWS = 8 };
  for (int top = 0; top < ROW_UNIT; top += ROWS) {
    __m512 totals[ROWS][2] = {0};
    for (i64 step = 0; step < steps; step++) {
      const i32 *left = (const i32 *)&a[top / SIDE * steps + step].rows[top % SIDE];
      for (int pair = 0; pair < SIDE; pair++)
        UNROLL for (int i = 0; i < ROWS; i++)
          UNROLL for (int j = 0; j < strips; j++)
            totals[i][j] = _mm512_dpbf16_ps(totals[i][j], (__m512bh)_mm512_set1_epi32(left[i * SIDE + pair]),
                                            (__m512bh)b[j * steps + step].rows[pair]);
    }
    UNROLL for (int i = 0; i < ROWS; i++)
      UNROLL for (int j = 0; j < strips; j++) _mm512_store_ps(&sums[top + i][j * SIDE], totals[i][j]);
  }
}

static void multiply_strips(const Pairs *a, const Pairs *b, i64 steps, int is_wide, Sums sums) {
#ifdef HAS_AMX
  if (uses_amx) return multiply_by_amx(a, b, steps, is_wide, sums);
#endif
  is_wide ? multiply_by_vectors(a, b, steps, 2, sums) : multiply_by_vectors(a, b, steps, 1, sums);
}

typedef struct {
  Pairs b[BLOCK_TILES], a[2 * MAX_STEPS];
  Sums sums[2];
  Span a_depths[2 * MAX_STEPS], b_depths[2 * MAX_STEPS], columns[MAX_COLUMNS / SIDE], rows[2];
} Workspace;

/* c = sums + before, where `before` is c itself, a bias, or NULL. */
FN void store_sums(Sums sums, T *c, const i64 *rows, i64 height, i64 width, const T *bias, int adds) {
  for (i64 j = 0; j < width; j += SIDE) {
    const __mmask16 mask = (1u << least(SIDE, width - j)) - 1;
    const __m512 shift = bias ? _mm512_maskz_loadu_ps(mask, bias + j) : _mm512_setzero_ps();
    for (i64 i = 0; i < height; i++) {
      T *to = c + rows[i] + j;
      _mm512_mask_storeu_ps(to, mask, _mm512_load_ps(&sums[i][j]) + (adds ? _mm512_maskz_loadu_ps(mask, to) : shift));
    }
  }
}

/* All the share's rows by one packed block of b. */
static Status multiply_block(const Share *share, Workspace *space, i64 column, i64 width, i64 first, i64 steps) {
  const Product *job = share->job;
  const int is_last = first + steps * STEP >= extent(&job->k);
  const T *bias = share->bias ? share->bias + column : NULL;
  for (i64 top = share->top; top < share->bottom; top += ROW_UNIT) {
    const i64 height = least(ROW_UNIT, share->bottom - top);
    i64 rows[ROW_UNIT];
    list_offsets(&job->m, job->m.c, top, height, rows);
    find_spans(&job->m, job->m.a, top, top + height, 2, space->rows);
    for (i64 step = 0; step < steps; step++)
      for (int strip = 0; strip < 2; strip++)
        pack_tile(share->a, space->rows + strip, space->a_depths + 2 * step, 0, space->a + strip * steps + step);
    /* Each block of sums is stored while the next one is multiplied. */
    for (i64 j = 0, turn = 0; j < width + COLUMN_UNIT; j += COLUMN_UNIT, turn ^= 1) {
      if (j < width) multiply_strips(space->a, space->b + j / SIDE * steps, steps, width - j > SIDE, space->sums[turn]);
      if (!j) continue;
      const i64 done = j - COLUMN_UNIT;
      store_sums(space->sums[turn ^ 1], share->c + column + done, rows, height, least(COLUMN_UNIT, width - done),
                 bias ? bias + done : NULL, first > 0);
    }
    Status status = is_last ? finish(share, top, height, column, width) : OK;
    if (status != OK) return status;
  }
  return OK;
}

static Status multiply_share(const Share *share) {
  const Product *job = share->job;
  const i64 k = extent(&job->k), depth = even_piece(k, MAX_STEPS * STEP, STEP);
  const i64 widest = least(MAX_COLUMNS, BLOCK_TILES / (depth / STEP) / 2 * COLUMN_UNIT);
  const i64 width = even_piece(share->right - share->left, widest, COLUMN_UNIT);
  Workspace *space = tt_scratch(FOR_PRODUCT, sizeof(Workspace));
  if (!space) return NO_MEMORY;
#ifdef HAS_AMX
  /* Palette 1, with eight tiles of 16 rows of 64 bytes. */
  static const u8 layout[64] = {1, [16] = 64, 0, 64, 0, 64, 0, 64, 0, 64, 0, 64, 0, 64, 0, 64, [48] = 16, 16, 16, 16, 16, 16, 16, 16};
  if (uses_amx) _tile_loadconfig(layout);
#endif

  Status status = OK;
  for (i64 column = share->left; column < share->right && status == OK; column += width) {
    const i64 columns = least(width, share->right - column), strips = ceil_div(columns, SIDE);
    find_spans(&job->n, job->n.b, column, column + columns, strips, space->columns);
    for (i64 first = 0; first < k && status == OK; first += depth) {
      const i64 steps = ceil_div(least(depth, k - first), STEP);
      find_spans(&job->k, job->k.a, first, k, 2 * steps, space->a_depths);
      find_spans(&job->k, job->k.b, first, k, 2 * steps, space->b_depths);
      /* The inner loop follows b's memory. */
      const int across = space->columns->runs < space->b_depths->runs;
      for (i64 outer = 0; outer < (across ? steps : strips); outer++)
        for (i64 inner = 0; inner < (across ? strips : steps); inner++) {
          const i64 strip = across ? inner : outer, step = across ? outer : inner;
          pack_tile(share->b, space->columns + strip, space->b_depths + 2 * step, 1, space->b + strip * steps + step);
        }
      status = multiply_block(share, space, column, columns, first, steps);
    }
  }
#ifdef HAS_AMX
  if (uses_amx) _tile_release(); /* or every switch of tasks would save 8 KiB more */
#endif
  return status;
}

#else

enum { ROW_UNIT = 1, COLUMN_UNIT = 1 };

EXPORT i64 start_bf16(void) { return 0; }

static Status multiply_share(const Share *share) { __builtin_trap(); }

#endif
