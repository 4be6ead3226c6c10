/* The template of a map whose sizes and strides are constants. Unlike map.h it stages nothing: a broadcast
 * value is loaded once for each row. An output may be the very array that an input is. */
#include "prelude.h"
#include "runtime.h"

static Status rows(const void *block, i64 begin, i64 end) {
  const word *slots = block;
  for (u64 row = begin; row < end; row++) {
    $starts
    INDEPENDENT for (i64 i = 0; i < $columns; i++) {
      $body
    }
  }
  return OK;
}

EXPORT Status shaped(const word *slots) { return tt_parallel(rows, slots, $rows, $cost); }
