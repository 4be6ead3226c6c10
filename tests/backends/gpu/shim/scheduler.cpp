// Runs a CUDA grid on one CPU thread: a block at a time, with a fiber for each thread that has to wait.
//
// A warp runs as far ahead of the others as its barriers allow, and the order can be reversed, so that a missing
// barrier gives a wrong result every time and not once in a while.

#include <stdlib.h>
#include <ucontext.h>

namespace {

constexpr int WARP = 32, MAX_THREADS = 1024, STACK = 1 << 17;

enum State { UNSTARTED, RUNNABLE, AT_BARRIER, AT_SHUFFLE, FINISHED };

struct Thread {
  State state;
  ucontext_t context;
  void* stack;
  unsigned long long offered, received;
  int partner;
};

Thread threads[MAX_THREADS];
ucontext_t scheduler;
int thread_count;
bool reversed;
void (*kernel)(void**);
void** kernel_arguments;

// The thread that has this turn. It is its own inverse.
int in_turn(int turn) { return reversed ? thread_count - 1 - turn : turn; }

}  // namespace

extern "C" {
struct Index { unsigned x; } threadIdx, blockIdx;
}

namespace {

void wait_as(State state) {
  Thread& me = threads[threadIdx.x];
  me.state = state;
  swapcontext(&me.context, &scheduler);
}

// A thread that finishes hands its fiber to the next one, so a kernel with no barrier needs only one.
void fiber() {
  while (true) {
    kernel(kernel_arguments);
    threads[threadIdx.x].state = FINISHED;
    const int turn = in_turn(threadIdx.x) + 1;
    if (turn == thread_count || threads[in_turn(turn)].state != UNSTARTED) return;
    threadIdx.x = in_turn(turn);
  }
}

void resume(int id) {
  Thread& thread = threads[id];
  if (thread.state == UNSTARTED) {
    if (!thread.stack) thread.stack = malloc(STACK);
    getcontext(&thread.context);
    thread.context.uc_stack.ss_sp = thread.stack;
    thread.context.uc_stack.ss_size = STACK;
    thread.context.uc_link = &scheduler;
    makecontext(&thread.context, fiber, 0);
  } else if (thread.state != RUNNABLE) {
    return;
  }
  threadIdx.x = id;
  swapcontext(&scheduler, &thread.context);
}

int count_in(State state, int first, int count) {
  int found = 0;
  for (int id = first; id < first + count; id++) found += threads[id].state == state;
  return found;
}

const char* run_warp(int first_turn) {
  const int first = in_turn(first_turn) / WARP * WARP;
  while (true) {
    for (int turn = first_turn; turn < first_turn + WARP; turn++) resume(in_turn(turn));
    const int shuffling = count_in(AT_SHUFFLE, first, WARP);
    if (shuffling == 0) return nullptr;
    if (shuffling < WARP) return "only part of a warp reached a shuffle";
    for (int id = first; id < first + WARP; id++) {
      threads[id].received = threads[threads[id].partner].offered;
      threads[id].state = RUNNABLE;
    }
  }
}

const char* run_block() {
  for (int id = 0; id < thread_count; id++) threads[id].state = UNSTARTED;
  while (true) {
    for (int turn = 0; turn < thread_count; turn += WARP) {
      if (const char* error = run_warp(turn)) return error;
    }
    const int waiting = count_in(AT_BARRIER, 0, thread_count);
    if (waiting == 0) return nullptr;
    if (waiting < thread_count) return "only part of a block reached a barrier";
    for (int id = 0; id < thread_count; id++) threads[id].state = RUNNABLE;
  }
}

}  // namespace

extern "C" {

void __syncthreads() { wait_as(AT_BARRIER); }

unsigned long long shuffle_xor(unsigned mask, unsigned long long bits, int distance) {
  if (mask != 0xFFFFFFFFu || distance >= WARP) abort();  // not modelled
  Thread& me = threads[threadIdx.x];
  me.offered = bits;
  me.partner = threadIdx.x ^ distance;
  wait_as(AT_SHUFFLE);
  return me.received;
}

float load_f16(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
unsigned short store_f16(float value) { return __builtin_bit_cast(unsigned short, (_Float16)value); }

// Returns what went wrong, or null.
const char* launch(void (*function)(void**), int blocks, int block, void** arguments, bool backwards) {
  if (block % WARP || block > MAX_THREADS) return "the shim takes only blocks of whole warps";
  kernel = function;
  kernel_arguments = arguments;
  thread_count = block;
  reversed = backwards;
  for (int turn = 0; turn < blocks; turn++) {
    blockIdx.x = reversed ? blocks - 1 - turn : turn;
    if (const char* error = run_block()) return error;
  }
  return nullptr;
}
}
