/* The one thread pool, and what each thread owns.
 *
 * The caller works too, and waits only for parts that a worker has begun. So a worker that is asleep, or has lost
 * its core to another process, delays nothing.
 */

enum {
  CYCLES_PER_THREAD = 20000, /* with less work than this, handing it over costs more than it saves */
  SPIN_NANOSECONDS = 500000, /* long enough to bridge the Python between two kernels */
};

typedef struct {
  i64 index, size;
} BadIndex;

static _Thread_local BadIndex bad_index;
static _Thread_local int in_task;

static struct {
  _Atomic i64 wanted;  /* threads, counting the caller */
  atomic_flag taken;   /* by the caller whose job this is; any other caller works alone */
  i64 workers;
  pthread_mutex_t lock;
  pthread_cond_t wake;
  _Atomic i64 sleepers;
  /* The job. A thread reads it only while it holds a part, and it does not change until every part is finished. */
  Task *task;
  const void *block;
  i64 count, parts;
  _Atomic Status status;
  BadIndex bad_index;
  _Alignas(64) _Atomic i64 unclaimed;
  _Alignas(64) _Atomic i64 unfinished;
} team = {.wanted = 1, .taken = ATOMIC_FLAG_INIT, .lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};

Status tt_bad_index(i64 index, i64 size) {
  bad_index = (BadIndex){index, size};
  return BAD_INDEX;
}

static i64 nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* One round of a busy wait. Now and then it offers the core to whoever else wants it. */
static void relax(i64 round) {
  if (round % 128 == 127) sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

static void run_part(i64 part) {
  Status status = team.task(team.block, team.count * part / team.parts, team.count * (part + 1) / team.parts);
  Status none = OK;
  if (status != OK && atomic_compare_exchange_strong(&team.status, &none, status)) team.bad_index = bad_index;
  team.unfinished--;
}

static void run_unclaimed_parts(void) {
  for (i64 left = team.unclaimed; left > 0; left = team.unclaimed)
    if (atomic_compare_exchange_weak(&team.unclaimed, &left, left - 1)) run_part(left);
}

static void *work(void *argument) {
  i64 number = (i64)argument;
  in_task = 1;
  for (;;) {
    i64 deadline = nanoseconds() + SPIN_NANOSECONDS;
    for (i64 round = 0; number < team.wanted && !team.unclaimed; round++) {
      if (round % 128 == 0 && nanoseconds() > deadline) break;
      relax(round);
    }
    if (number >= team.wanted || !team.unclaimed) {
      pthread_mutex_lock(&team.lock);
      team.sleepers++;
      if (number >= team.wanted || !team.unclaimed) pthread_cond_wait(&team.wake, &team.lock);
      team.sleepers--;
      pthread_mutex_unlock(&team.lock);
    }
    if (number < team.wanted) run_unclaimed_parts();
  }
  return NULL;
}

/* If the system refuses a thread, the others do its share. */
static void hire(i64 workers) {
  sigset_t all, before; /* signals are for Python's threads */
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  while (team.workers < workers && pthread_create(&thread, NULL, work, (void *)(team.workers + 1)) == 0) {
    pthread_detach(thread);
    team.workers++;
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

i64 tt_threads_for(i64 cost) {
  return cost < 2 * CYCLES_PER_THREAD || in_task ? 1 : least(team.wanted, cost / CYCLES_PER_THREAD);
}

Status tt_parallel(Task *task, const void *block, i64 count, i64 cost) {
  i64 parts = least(tt_threads_for(cost), count);
  if (parts <= 1 || atomic_flag_test_and_set(&team.taken)) return count ? task(block, 0, count) : OK;
  if (team.workers < parts - 1) hire(parts - 1);
  team.task = task;
  team.block = block;
  team.count = count;
  team.parts = parts;
  team.status = OK;
  team.unfinished = parts;
  team.unclaimed = parts - 1;
  if (team.sleepers) {
    pthread_mutex_lock(&team.lock);
    pthread_cond_broadcast(&team.wake);
    pthread_mutex_unlock(&team.lock);
  }
  in_task = 1;
  run_part(0); /* always the caller's, which may then find it in its cache from the kernel before */
  run_unclaimed_parts();
  in_task = 0;
  for (i64 round = 0; team.unfinished; round++) relax(round);
  Status status = team.status;
  bad_index = team.bad_index;
  atomic_flag_clear(&team.taken);
  return status;
}

EXPORT void tt_set_threads(i64 count) { team.wanted = count; }

/* A child of fork has none of the workers. It hires its own when it needs them. */
static void forget_team(void) {
  team.workers = team.sleepers = team.unclaimed = team.unfinished = 0;
  atomic_flag_clear(&team.taken);
  pthread_mutex_init(&team.lock, NULL);
  pthread_cond_init(&team.wake, NULL);
}

typedef struct {
  void *start;
  i64 bytes;
} Scratch;

static _Thread_local Scratch *scratch;
static pthread_key_t scratch_key; /* only so that a thread frees its scratch when it ends */

static void free_scratch(void *areas) {
  for (int area = 0; area < SCRATCH_AREAS; area++) free(((Scratch *)areas)[area].start);
  free(areas);
  scratch = NULL;
}

void *tt_scratch(ScratchArea area, i64 bytes) {
  if (!scratch) {
    if (!(scratch = calloc(SCRATCH_AREAS, sizeof(Scratch)))) return NULL;
    pthread_setspecific(scratch_key, scratch);
  }
  Scratch *own = &scratch[area];
  if (!own->start || own->bytes < bytes) {
    free(own->start);
    own->bytes = most(bytes, 64);
    if (posix_memalign(&own->start, 64, own->bytes)) own->start = NULL;
  }
  return own->start;
}

__attribute__((constructor)) static void start_threads(void) {
  pthread_key_create(&scratch_key, free_scratch);
  pthread_atfork(NULL, NULL, forget_team);
}
