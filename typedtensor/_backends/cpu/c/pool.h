/* The buffer pool. A training step asks for the same sizes again and again, and fresh pages cost more than most
 * kernels, so freed memory waits here in one list for each class of size.
 *
 * It is bounded twice: it never holds more than `limit`, and it is emptied rather than grown once it holds more than
 * the program has ever had in use. Python's global lock guards it.
 */

#ifdef __GLIBC__
#include <malloc.h>
#endif

enum { SIZE_CLASSES = 512, HUGE_PAGE = 2 << 20, ALWAYS_ALLOWED = 32 << 20 };

static struct {
  void *waiting[SIZE_CLASSES]; /* each block starts with the address of the next */
  i64 held, used, peak, limit;
} pool;

/* Rounds `bytes` up to one of eight sizes between each two powers of two, and numbers that size. */
static int size_class(i64 *bytes) {
  i64 last = most(*bytes, 64) - 1;
  int shift = 60 - __builtin_clzll(last);
  *bytes = ((last >> shift) + 1) << shift;
  return 8 * shift + (last >> shift & 7);
}

static void *take_waiting(int class) {
  void *start = pool.waiting[class];
  if (start) pool.waiting[class] = *(void **)start;
  return start;
}

static void empty_pool(void) {
  for (int class = 0; class < SIZE_CLASSES; class++)
    while (pool.waiting[class]) free(take_waiting(class));
  pool.held = 0;
}

static void *from_system(i64 bytes) {
  void *start;
  if (posix_memalign(&start, bytes >= HUGE_PAGE ? HUGE_PAGE : 64, bytes)) return NULL;
#ifdef MADV_HUGEPAGE
  if (bytes >= HUGE_PAGE) madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return start;
}

static void *allocate(i64 bytes) {
  if (bytes >> 60) return NULL;
#ifdef __SANITIZE_ADDRESS__
  return from_system(bytes); /* exact and never reused, so that the sanitizer sees every stray access */
#endif
  void *start = take_waiting(size_class(&bytes));
  if (start) {
    pool.held -= bytes;
  } else {
    if (pool.held > most(pool.peak, ALWAYS_ALLOWED)) empty_pool();
    if (!(start = from_system(bytes))) empty_pool();
    if (!start && !(start = from_system(bytes))) return NULL;
  }
  pool.used += bytes;
  pool.peak = most(pool.peak, pool.used);
  return start;
}

static void release(void *start, i64 bytes) {
  int class = size_class(&bytes);
  pool.used -= bytes;
  if (pool.held + bytes > pool.limit) {
    free(start);
    return;
  }
  *(void **)start = pool.waiting[class];
  pool.waiting[class] = start;
  pool.held += bytes;
}

EXPORT i64 tt_pool_held(void) { return pool.held; }

EXPORT void tt_limit_pool(i64 bytes) {
#ifndef __SANITIZE_ADDRESS__
  pool.limit = bytes;
#endif
}

EXPORT void tt_empty_pool(void) {
  empty_pool();
  pool.peak = pool.used;
#ifdef __GLIBC__
  malloc_trim(0); /* or the C library would keep what was freed */
#endif
}
