/* The template of a row function, which map.h calls. An output may be the very array that an input is. */
#include "prelude.h"

EXPORT void row(i64 count, const word *slots, i64 first) {
  $slots
  INDEPENDENT for (i64 i = 0; i < count; i++) {
    $body
  }
}
