/* Copies a tile of any layout to a gapless array of the type that it is computed in, and back. */
#include "prelude.h"
#define T f32
#include "vector.h"
#undef T

typedef enum { NUMBER, BYTES_1, BYTES_4 = 4, FLOAT16, BFLOAT16, BYTES_8 = 8 } Storage;

typedef struct {
  char *start;
  i64 rows, columns, down, right; /* the last two are steps in bytes */
} Tile;

#define SAME(x) (x)
#define SPLAT(Type, x) ((x) - (Type){0}) /* adding 0 would lose the sign of -0.0 */

/* Steps that are known to the compiler get loops of their own, which it vectorises. A repeated element is written in
 * whole cache lines, so `to` needs one to spare. */
#define STAGING(NAME, STORED, COMPUTED, LOAD, STORE)                                                    \
  static void stage_##NAME(Tile tile, COMPUTED *restrict to) {                                          \
    for (i64 row = 0; row < tile.rows; row++, to += tile.columns) {                                     \
      const STORED *from = (const STORED *)(tile.start + row * tile.down);                              \
      i64 step = tile.right / (i64)sizeof(STORED);                                                      \
      if (step == 0) {                                                                                  \
        typedef COMPUTED Line __attribute__((vector_size(64), aligned(1)));                             \
        const Line same = SPLAT(Line, LOAD(from[0]));                                                   \
        for (i64 i = 0; i < tile.columns; i += 64 / sizeof *to) *(Line *)(to + i) = same;               \
      } else if (step == 1 && sizeof *to == sizeof *from) copy_bytes(to, from, tile.columns * sizeof *to); \
      else if (step == 1) for (i64 i = 0; i < tile.columns; i++) to[i] = LOAD(from[i]);                 \
      else for (i64 i = 0; i < tile.columns; i++) to[i] = LOAD(from[i * step]);                         \
    }                                                                                                   \
  }                                                                                                     \
  static void unstage_##NAME(Tile tile, const COMPUTED *restrict from) {                                \
    for (i64 row = 0; row < tile.rows; row++, from += tile.columns) {                                   \
      STORED *to = (STORED *)(tile.start + row * tile.down);                                            \
      i64 step = tile.right / (i64)sizeof(STORED);                                                      \
      if (step == 1 && sizeof *to == sizeof *from) copy_bytes(to, from, tile.columns * sizeof *to);     \
      else if (step == 1) for (i64 i = 0; i < tile.columns; i++) to[i] = STORE(from[i]);                \
      else for (i64 i = 0; i < tile.columns; i++) to[i * step] = STORE(from[i]);                        \
    }                                                                                                   \
  }

STAGING(u8, u8, u8, SAME, SAME)
STAGING(u32, u32, u32, SAME, SAME)
STAGING(u64, u64, u64, SAME, SAME)
STAGING(f16, f16, f32, load_f16, store_f16)
STAGING(bf16, bf16, f32, load_bf16, store_bf16)

/* For a tile that runs down its columns in memory. Four by four, it uses each cache line at once. The last four
 * of each side may overlap those before. */
static void stage_transposed(Tile tile, f32 *restrict to) {
  const i64 right = tile.right / 4;
  for (i64 across = 0; across < tile.columns; across += 4) {
    const i64 column = least(across, tile.columns - 4);
    for (i64 down = 0; down < tile.rows; down += 4) {
      const i64 row = least(down, tile.rows - 4);
      const f32 *from = (const f32 *)tile.start + column * right + row;
      transpose_quads(from, from + right, from + 2 * right, from + 3 * right,
                      to + row * tile.columns + column, tile.columns);
    }
  }
}

/* Converts as much of a tile of one gapless row of float16 as the processor can. Returns how many elements that was. */
FN i64 convert_in_hardware(Tile tile, f32 *floats, int to_halves) {
  i64 done = 0;
#ifdef __F16C__
  typedef short Halves __attribute__((vector_size(16), aligned(2)));
  typedef f32 Floats __attribute__((vector_size(32), aligned(4)));
  for (; tile.rows == 1 && tile.right == 2 && done + 8 <= tile.columns; done += 8) {
    Halves *halves = (Halves *)(tile.start + 2 * done);
    Floats *wide = (Floats *)(floats + done);
    /* In assembly, because the header of intrinsics takes longer to parse than all of this library. */
    if (to_halves) __asm__("vcvtps2ph $0, %1, %0" : "=x"(*halves) : "x"(*wide));
    else __asm__("vcvtph2ps %1, %0" : "=x"(*wide) : "x"(*halves));
  }
#endif
  return done;
}

FN Tile after_columns(Tile tile, i64 count) {
  return (Tile){tile.start + count * tile.right, tile.rows, tile.columns - count, tile.down, tile.right};
}

static void stage(Storage storage, Tile tile, void *to) {
  const i64 done = storage == FLOAT16 ? convert_in_hardware(tile, to, 0) : 0;
  const int is_transposed = tile.down == 4 && tile.right && tile.rows >= 4 && tile.columns >= 4;
  switch (storage) {
    case BYTES_1: return stage_u8(tile, to);
    case BYTES_4: return is_transposed ? stage_transposed(tile, to) : stage_u32(tile, to);
    case BYTES_8: return stage_u64(tile, to);
    case FLOAT16: return stage_f16(after_columns(tile, done), (f32 *)to + done);
    default: return stage_bf16(tile, to);
  }
}

static void unstage(Storage storage, Tile tile, void *from) {
  const i64 done = storage == FLOAT16 ? convert_in_hardware(tile, from, 1) : 0;
  switch (storage) {
    case BYTES_1: return unstage_u8(tile, from);
    case BYTES_4: return unstage_u32(tile, from);
    case BYTES_8: return unstage_u64(tile, from);
    case FLOAT16: return unstage_f16(after_columns(tile, done), (f32 *)from + done);
    default: return unstage_bf16(tile, from);
  }
}
