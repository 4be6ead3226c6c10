/* What every kernel uses. Before this, kernel.py declares for each one:
 *
 *   NAME, BLOCK     its name, and the threads in a block
 *   PARAMETERS      a pointer for each buffer, and then `Arguments a`, which has the sizes, strides and numbers
 *   EACH_BUFFER(F)  F(x) for each buffer x, which also has HAS_x, TYPE_x, LOAD_x and STORE_x
 *   idx, uidx       the type of an index: 32 bits if they are enough, since a GPU divides 64 bits slowly
 *   Place           an index into each buffer, and any other coordinates that the kernel asked for
 */

#define THREAD ((idx)BLOCK_ID * BLOCK + LOCAL_ID)

/* OpenCL cannot pass a pointer into the middle of a buffer, so a kernel starts by adding the offsets. */
#define SEEK(x) x += a.x##_offset;
#define SEEK_BUFFERS() EACH_BUFFER(SEEK)

#define READ(x, index) LOAD_##x(x[index])
#define WRITE(x, index, value) x[index] = STORE_##x(value)

/* FOR_REAL(exp_) is exp_f32 or exp_f64, after REAL, the type that the kernel computes in. */
#define JOIN(prefix, type) prefix##type
#define EXPAND_AND_JOIN(prefix, type) JOIN(prefix, type)
#define FOR_REAL(prefix) EXPAND_AND_JOIN(prefix, REAL)

/* Moves `place` to element number `position` of a walk, whose axes are listed from the fastest to the slowest. */
#define WALK(place, walk, position)                                                \
  {                                                                                \
    uidx rest = (uidx)(position);                                                  \
    UNROLL_AXES for (int axis = 0; axis < MAX_RANK_##walk; axis++) {               \
      const int last = axis == MAX_RANK_##walk - 1 || axis == a.walk##_rank - 1;   \
      const uidx next = last ? 0 : rest / (uidx)a.walk##_size[axis];               \
      const idx steps = (idx)(rest - next * (uidx)a.walk##_size[axis]);            \
      MOVE(place, walk, axis, steps)                                               \
      if (last) break;                                                             \
      rest = next;                                                                 \
    }                                                                              \
  }

/* Unrolled, a GPU reads the strides straight from its constant memory. A processor only builds more slowly. */
#ifdef SERIAL
#define UNROLL_AXES
#else
#define UNROLL_AXES UNROLL
#endif

/* Starts a kernel in which each thread has one element of the walk `each`, at the place p. */
#define START_ELEMENT()              \
  SEEK_BUFFERS()                     \
  if (THREAD >= a.elements) return;  \
  Place p = {0};                     \
  WALK(p, each, THREAD)

#ifdef HAS_fault
/* Keeps the first bad index and the size of its axis, for the host to raise when it next waits. */
FN void report_index(GLOBAL i64* fault, i64 index, i64 size) {
  if (ATOMIC_SWAP((GLOBAL i32*)fault, 1) == 0) {
    fault[1] = index;
    fault[2] = size;
  }
}
#endif
