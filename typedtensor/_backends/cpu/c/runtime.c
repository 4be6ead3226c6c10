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
#include "python.h"
#include "script.h"
#include "launch_cache.h"
