/* The runtime library: all the native code that does not depend on a formula or a dtype. */
#define _GNU_SOURCE
#include "runtime.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "threads.h"
#include "pool.h"
#include "map.h"

/* A kernel that runs kernels. Its block is their number, and then for each: its address, its block's length in words,
 * and its block. It stops at the first that fails. */
EXPORT Status tt_sequence(const word *block) {
  const word *launch = block + 1;
  for (i64 left = block[0].integer; left > 0; left--) {
    Status status = ((Kernel *)launch[0].pointer)(launch + 2);
    if (status != OK) return status;
    launch += 2 + launch[1].integer;
  }
  return OK;
}

#include "python.h"
#include "python_maps.h"
