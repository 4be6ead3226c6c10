/* Turns the kernel that follows into one that does up to MEMBERS launches, each with a range of the blocks.
 *
 * `bundle_table` has each member's sizes and strides. What may change from call to call is passed: its pointers, and
 * in `bundle` its offsets and numbers. From those, TAKE_MEMBER makes the `a` and the pointers that the kernel knows.
 */

typedef struct {
  Arguments fixed;
  i64 first_block;
} Member;

FN i32 block_in_grid(void) { return (i32)BLOCK_ID; }

/* The last one that starts at or before the block. Those that are not used start after every block. */
FN int member_at(GLOBAL const Member* table, i32 block) {
  int low = 0, high = MEMBERS;
  while (high - low > 1) {
    const int middle = (low + high) / 2;
    if (table[middle].first_block <= block) low = middle;
    else high = middle;
  }
  return low;
}

#undef BLOCK_ID
#define BLOCK_ID block_in_member

#undef SEEK_BUFFERS
#define SEEK_BUFFERS()                                                                 \
  const int member = member_at(bundle_table, block_in_grid());                         \
  const i32 block_in_member = block_in_grid() - (i32)bundle_table[member].first_block; \
  Arguments a = bundle_table[member].fixed;                                            \
  TAKE_MEMBER                                                                          \
  EACH_BUFFER(SEEK)
