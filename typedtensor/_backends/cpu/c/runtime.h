/* What the runtime library offers to kernels. It is loaded first, so they find these names without linking. */
#pragma once
#include "types.h"

/* A kernel is a function of one block of words, which each kernel reads as a struct of its own. */
typedef enum { OK, NO_MEMORY, BAD_INDEX } Status;
typedef Status Kernel(const void *block);

/* Runs task(block, begin, end) over parts of [0, count), on several threads if `cost` makes that worthwhile.
 * `cost` is roughly the cycles that all of it takes. Returns the status of a part that failed, if any did. */
typedef Status Task(const void *block, i64 begin, i64 end);
EXPORT Status tt_parallel(Task *task, const void *block, i64 count, i64 cost);

/* How many threads `tt_parallel` would use for this cost. Inside a task it is 1. */
EXPORT i64 tt_threads_for(i64 cost);

/* Notes the index for the error message, and returns BAD_INDEX. */
EXPORT Status tt_bad_index(i64 index, i64 size);

/* This thread's working memory, aligned to a cache line, or NULL. Kernels that call each other use different areas. */
typedef enum { FOR_MAP, FOR_PRODUCT, FOR_KERNEL, SCRATCH_AREAS } ScratchArea;
EXPORT void *tt_scratch(ScratchArea area, i64 bytes);

/* Runs the block of a map with two axes on one rectangle of them, on this thread. */
EXPORT Status tt_map_rectangle(const void *block, i64 row, i64 rows, i64 column, i64 columns);

/* Where element `place`, counted in row-major order, lies under these strides. */
FN i64 offset_of(i64 place, i64 rank, const i64 *shape, const i64 *strides) {
  i64 offset = 0;
  for (i64 axis = rank - 1; axis > 0; axis--) {
    if (place < shape[axis]) return offset + place * strides[axis]; /* a division takes up to 90 cycles */
    offset += place % shape[axis] * strides[axis];
    place /= shape[axis];
  }
  return rank ? offset + place * strides[0] : 0;
}

/* An element of an int64, int32 or uint8 buffer. */
FN i64 index_at(const void *indices, i64 itemsize, i64 offset) {
  if (itemsize == 8) return ((const i64 *)indices)[offset];
  return itemsize == 4 ? ((const i32 *)indices)[offset] : ((const u8 *)indices)[offset];
}
