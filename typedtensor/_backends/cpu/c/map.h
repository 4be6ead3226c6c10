/* Runs a row function over operands of any layout.
 *
 * A row function knows only gapless arrays of the types that it computes in, which keeps it tiny and lets one build
 * serve every shape. The last two axes are cut into tiles. Where an operand's tile is such an array already, the row
 * function gets it as it is. Any other is staged: copied to scratch before the call or, for an output, back after it.
 */
#include "staging.h"

typedef void Row(i64 count, const word *slots, i64 position);

typedef struct {
  Row *row;
  i64 cost;            /* of one element, in sixteenths of a cycle */
  i64 inputs, slots;   /* the slots after the inputs are outputs */
  i64 rank;            /* at least 2 */
  i64 tile_rows, tile_columns;
  i64 rest[];          /* shape[rank], storage[slots], strides[slots][rank] in bytes, then the slots' values */
} Map;

FN const i64 *storage_of(const Map *map) { return map->rest + map->rank; }
FN const i64 *strides_of(const Map *map, i64 slot) { return storage_of(map) + map->slots + slot * map->rank; }
FN const word *values_of(const Map *map) { return (const word *)strides_of(map, map->slots); }

FN int is_gapless(Tile tile, Storage storage) {
  if (storage == FLOAT16 || storage == BFLOAT16) return 0;
  return tile.right == storage && (tile.rows == 1 || tile.down == tile.columns * storage);
}

/* Whether each row is one tile for which nothing new is staged, so that the slots need only move by `steps`. */
static int moves_in_step(const Map *map, i64 columns, i64 *steps) {
  if (map->tile_rows > 1 || columns > map->tile_columns) return 0;
  for (i64 slot = 0; slot < map->slots; slot++) {
    const i64 *strides = strides_of(map, slot) + map->rank - 2;
    steps[slot] = strides[0];
    if (strides[0] && !is_gapless((Tile){.rows = 1, .right = strides[1]}, storage_of(map)[slot])) return 0;
  }
  return 1;
}

/* One rectangle of the matrix numbered `matrix`. `staged` remembers what scratch holds, so that an input which
 * repeats, such as a bias, is copied once. */
static Status map_rectangle(const Map *map, Tile *staged, i64 matrix, i64 top, i64 bottom, i64 left, i64 right) {
  const i64 rank = map->rank, *shape = map->rest, *storage = storage_of(map);
  const i64 room = round_up(map->tile_rows * map->tile_columns * 8, 64) + 64;
  char *scratch = tt_scratch(FOR_MAP, map->slots * room);
  if (!scratch) return NO_MEMORY;
  word slots[map->slots];
  char *starts[map->slots];
  i64 steps_down[map->slots];
  for (i64 slot = 0; slot < map->slots; slot++) {
    slots[slot] = values_of(map)[slot];
    if (storage[slot] == NUMBER) continue;
    starts[slot] = (char *)slots[slot].pointer + offset_of(matrix, rank - 2, shape, strides_of(map, slot));
  }
  for (i64 row = top; row < bottom; row += map->tile_rows) {
    for (i64 column = left; column < right; column += map->tile_columns) {
      i64 rows = least(map->tile_rows, bottom - row), columns = least(map->tile_columns, right - column);
      for (i64 slot = 0; slot < map->slots; slot++) {
        if (storage[slot] == NUMBER) continue;
        const i64 *steps = strides_of(map, slot) + rank - 2;
        Tile tile = {starts[slot] + row * steps[0] + column * steps[1], rows, columns, steps[0], steps[1]};
        if (is_gapless(tile, storage[slot])) {
          slots[slot].pointer = tile.start;
          continue;
        }
        slots[slot].pointer = scratch + slot * room;
        if (staged[slot].start == tile.start && staged[slot].rows == rows && staged[slot].columns == columns) continue;
        staged[slot] = tile;
        if (slot < map->inputs) stage(storage[slot], tile, slots[slot].pointer);
      }
      map->row(rows * columns, slots, (matrix * shape[rank - 2] + row) * shape[rank - 1] + column);
      for (i64 slot = map->inputs; slot < map->slots; slot++)
        if (slots[slot].pointer == scratch + slot * room) unstage(storage[slot], staged[slot], slots[slot].pointer);
    }
    if (row == top && moves_in_step(map, right - left, steps_down)) {
      while (++row < bottom) {
        for (i64 slot = 0; slot < map->slots; slot++) slots[slot].integer += steps_down[slot];
        map->row(right - left, slots, (matrix * shape[rank - 2] + row) * shape[rank - 1] + left);
      }
    }
  }
  return OK;
}

Status tt_map_rectangle(const void *block, i64 row, i64 rows, i64 column, i64 columns) {
  const Map *map = block;
  word slots[map->slots];
  int is_one_row = columns == map->rest[1];
  for (i64 slot = 0; slot < map->slots && is_one_row; slot++) {
    const i64 *steps = strides_of(map, slot);
    slots[slot].integer = values_of(map)[slot].integer + row * steps[0];
    is_one_row = is_gapless((Tile){NULL, rows, columns, steps[0], steps[1]}, storage_of(map)[slot]);
  }
  if (is_one_row) return map->row(rows * columns, slots, row * columns), OK;
  Tile staged[map->slots];
  memset(staged, 0, sizeof staged);
  return map_rectangle(map, staged, 0, row, row + rows, column, column + columns);
}

/* The tiles numbered from `begin` to `end`, in as few rectangles as they make. */
static Status map_tiles(const void *block, i64 begin, i64 end) {
  const Map *map = block;
  const i64 height = map->rest[map->rank - 2], width = map->rest[map->rank - 1];
  const i64 down = ceil_div(height, map->tile_rows), across = ceil_div(width, map->tile_columns);
  Tile staged[map->slots];
  memset(staged, 0, sizeof staged);
  Status status = OK;
  while (begin < end && status == OK) {
    i64 row = begin / across % down, column = begin % across;
    i64 columns = least(across - column, end - begin);
    i64 rows = columns == across ? least(down - row, (end - begin) / across) : 1;
    status = map_rectangle(map, staged, begin / across / down,
                           row * map->tile_rows, least((row + rows) * map->tile_rows, height),
                           column * map->tile_columns, least((column + columns) * map->tile_columns, width));
    begin += rows * columns;
  }
  return status;
}

/* Whether all the operands are gapless already, and too small to share among threads. */
static int is_one_call(const Map *map) {
  if (map->rank > 2 || map->rest[0] > 1 || tt_threads_for(map->rest[1] * map->cost / 16) > 1) return 0;
  for (i64 slot = 0; slot < map->slots; slot++)
    if (!is_gapless((Tile){.rows = 1, .right = strides_of(map, slot)[1]}, storage_of(map)[slot])) return 0;
  return 1;
}

EXPORT Status tt_map(const Map *map) {
  const i64 height = map->rest[map->rank - 2], width = map->rest[map->rank - 1];
  if (is_one_call(map)) {
    map->row(width, values_of(map), 0);
    return OK;
  }
  i64 matrices = 1;
  for (i64 axis = 0; axis < map->rank - 2; axis++) matrices *= map->rest[axis];
  i64 tiles = matrices * ceil_div(height, map->tile_rows) * ceil_div(width, map->tile_columns);
  return tt_parallel(map_tiles, map, tiles, matrices * height * width * map->cost / 16);
}
