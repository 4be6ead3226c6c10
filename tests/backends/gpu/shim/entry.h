// Comes after a kernel: a way to call it as the driver does, with a pointer to each argument.

#define COUNT(x) +1
#define TAKE(x) TYPE_##x* const x = *(TYPE_##x**)*arguments++;
#define PASS(x) x,

extern "C" {
int pointer_count = 0 EACH_BUFFER(COUNT), struct_size = sizeof(Arguments), launch_bound = BLOCK;

void run_thread(void** arguments) {
  EACH_BUFFER(TAKE)
  NAME(EACH_BUFFER(PASS) *(Arguments*)*arguments);
}
}
