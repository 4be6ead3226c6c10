/* For kernels in which a group of LANES threads shares a row. The walk `kept` leads to a row, and `along` through it.
 *
 * A row's lanes are neighbouring threads. With ACROSS, neighbouring threads take neighbouring rows instead, which
 * keeps their loads together when the rows are the columns of a matrix.
 */

#define GROUPS (BLOCK / LANES)
#ifdef ACROSS
#define SPACING GROUPS
#define LANE (LOCAL_ID / GROUPS)
#define GROUP (LOCAL_ID % GROUPS)
#else
#define SPACING 1
#define LANE (LOCAL_ID % LANES)
#define GROUP (LOCAL_ID / LANES)
#endif

/* Every thread must reach every barrier, so a group past the last row stays, with nothing to do. */
#define START_ROW()                                    \
  SHARED REAL scratch[LANES > 1 ? BLOCK : 1];          \
  SEEK_BUFFERS()                                       \
  const idx number = (idx)BLOCK_ID * GROUPS + GROUP;   \
  const int live = number < a.rows;                    \
  const idx length = live ? a.length : 0;              \
  Place row = {0};                                     \
  if (live) WALK(row, kept, number)

#define FOR_MY_SHARE(j) for (idx j = LANE; j < length; j += LANES)

/* Declares the place p of the row's element j. */
#define AT(p, j) \
  Place p = row; \
  WALK(p, along, j)

/* Defines name(value, scratch), which gives every lane the combination of all the lanes' values. */
#if LANES == 1

#define GROUP_REDUCTION_OF(T, name, COMBINE) \
  FN T name(T value, LOCAL T* scratch) { return value; }

#elif defined(WARP) && !defined(ACROSS)

#define GROUP_REDUCTION_OF(T, name, COMBINE)                                                         \
  FN T name(T value, LOCAL T* scratch) {                                                             \
    UNROLL for (int distance = (LANES < WARP ? LANES : WARP) / 2; distance > 0; distance /= 2) {     \
      const T other = (T)SHUFFLE_XOR(value, distance);                                               \
      value = COMBINE(value, other);                                                                 \
    }                                                                                                \
    if (LANES > WARP) {                                                                              \
      if (LOCAL_ID % WARP == 0) scratch[LOCAL_ID / WARP] = value;                                    \
      BARRIER();                                                                                     \
      const int first = (LOCAL_ID - LANE) / WARP;                                                    \
      value = scratch[first];                                                                        \
      for (int warp = 1; warp < LANES / WARP; warp++) value = COMBINE(value, scratch[first + warp]); \
      BARRIER(); /* before the next reduction writes to scratch */                                   \
    }                                                                                                \
    return value;                                                                                    \
  }

#else

#define GROUP_REDUCTION_OF(T, name, COMBINE)                                                                       \
  FN T name(T value, LOCAL T* scratch) {                                                                           \
    scratch[LOCAL_ID] = value;                                                                                     \
    BARRIER();                                                                                                     \
    for (int distance = LANES / 2; distance > 0; distance /= 2) {                                                  \
      if (LANE < distance) scratch[LOCAL_ID] = COMBINE(scratch[LOCAL_ID], scratch[LOCAL_ID + distance * SPACING]); \
      BARRIER();                                                                                                   \
    }                                                                                                              \
    value = scratch[LOCAL_ID - LANE * SPACING];                                                                    \
    BARRIER(); /* before the next reduction writes to scratch */                                                   \
    return value;                                                                                                  \
  }

#endif

#define GROUP_REDUCTION(name, COMBINE) GROUP_REDUCTION_OF(REAL, name, COMBINE)

FN REAL plus(REAL left, REAL right) { return left + right; }
GROUP_REDUCTION(group_sum, plus)
GROUP_REDUCTION(group_max, FOR_REAL(max_))
