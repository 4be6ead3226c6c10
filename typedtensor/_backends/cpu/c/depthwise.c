/* Convolution of packed, channels-last images of T with one filter for each channel. Vectors run along the channels. */
#include "runtime.h"
#include "vector.h"
#include "window.h"

/* Each pass writes one of the first three, which is then a gradient unless it is y. */
typedef struct {
  T *x, *y;
  T *filters; /* (h, w, channels); as a gradient, one such array for each image */
  const T *bias;
  i64 batch, channels;
  Window window;
  i64 has_epilogue; /* as in product.h */
} Depthwise;

/* A run of pixels that the same taps reach. Each is a sum of products of a pixel and a tap. The first pixel's terms are
 * listed, and the others' lie `from_step` further each. */
enum { MOST_TERMS = 64, AT_ONCE = 4 };

typedef struct {
  T *to;
  const T *before; /* what a sum starts from, or NULL for 0 */
  i64 pixels, to_step, from_step, before_step, channels, count;
  const T *from[MOST_TERMS], *tap[MOST_TERMS];
} Run;

#define ADD_UP(Type, lanes, times)                                                                         \
  for (; c + lanes * times <= run->channels; c += lanes * times) {                                         \
    Type totals[AT_ONCE][times];                                                                           \
    UNROLL for (int p = 0; p < pixels; p++) UNROLL for (int i = 0; i < times; i++)                         \
      totals[p][i] = before ? ((const Type *)(before + p * run->before_step + c))[i] : (Type){0};          \
    for (i64 term = 0; term < count; term++) {                                                             \
      const T *from = run->from[term] + first * from_step + c;                                             \
      UNROLL for (int i = 0; i < times; i++) {                                                             \
        const Type weight = ((const Type *)(run->tap[term] + c))[i];                                       \
        UNROLL for (int p = 0; p < pixels; p++) totals[p][i] += ((const Type *)(from + p * from_step))[i] * weight; \
      }                                                                                                    \
    }                                                                                                      \
    UNROLL for (int p = 0; p < pixels; p++) UNROLL for (int i = 0; i < times; i++)                         \
      ((Type *)(to + p * to_step + c))[i] = totals[p][i];                                                  \
  }

FN void add_up(const Run *run, i64 first, const int pixels) {
  const i64 count = run->count, to_step = run->to_step, from_step = run->from_step;
  const T *before = run->before ? run->before + first * run->before_step : NULL;
  T *to = run->to + first * to_step;
  i64 c = 0;
  if (pixels == 1) ADD_UP(Vector, LANES, 4)
  ADD_UP(Vector, LANES, 2) ADD_UP(Vector, LANES, 1) ADD_UP(Quad, 4, 1) ADD_UP(T, 1, 1)
}

static void finish(Run *run) {
  i64 first = 0;
  for (; first + AT_ONCE <= run->pixels; first += AT_ONCE) add_up(run, first, AT_ONCE);
  for (; first < run->pixels; first++) add_up(run, first, 1);
  run->before = run->to, run->before_step = run->to_step, run->count = 0;
}

FN void start(Run *run, T *to, const T *bias, i64 pixels) {
  run->to = to, run->before = bias, run->before_step = 0, run->pixels = pixels, run->count = 0;
}

FN void add(Run *run, const T *from, const T *tap) {
  if (run->count == MOST_TERMS) finish(run);
  run->from[run->count] = from, run->tap[run->count++] = tap;
}

/* The first output of a row whose tap j is inside the image, and the one after the last. */
FN i64 first_inside(const Window *window, i64 j) {
  return ceil_div(most(0, window->padding[1] - j * window->dilation[1]), window->stride[1]);
}

FN i64 end_inside(const Window *window, i64 j) {
  const i64 room = most(0, window->image[1] + window->padding[1] - j * window->dilation[1]);
  return least(window->output[1], ceil_div(room, window->stride[1]));
}

static Status forward_rows(const void *block, i64 begin, i64 end) {
  const Depthwise *job = block;
  const Window window = job->window;
  const i64 channels = job->channels, rows = window.output[0], width = window.output[1];
  const i64 left = first_inside(&window, 0), right = end_inside(&window, window.size[1] - 1);
  Run run = {.to_step = channels, .from_step = window.stride[1] * channels, .channels = channels};
  Status status = OK;
  for (i64 line = begin; line < end && status == OK; line++) {
    const i64 image = line / rows, row = line % rows;
    for (i64 column = 0; column < width; column += run.pixels) {
      start(&run, job->y + (line * width + column) * channels, job->bias, column == left ? most(1, right - left) : 1);
      const T *filter = job->filters;
      for (i64 i = 0; i < window.size[0]; i++)
        for (i64 j = 0, at; j < window.size[1]; j++, filter += channels)
          if ((at = pixel(&window, image, row, column, i, j)) >= 0) add(&run, job->x + at * channels, filter);
      finish(&run);
    }
    if (job->has_epilogue) status = tt_map_rectangle(job + 1, line * width, width, 0, channels);
  }
  return status;
}

/* The output that reaches `place` of the image through this tap, along one side, or -1. */
FN i64 source_of(const Window *window, int side, i64 place, i64 tap) {
  const i64 reach = place + window->padding[side] - tap * window->dilation[side], stride = window->stride[side];
  const i64 source = stride == 1 ? reach : stride == 2 ? reach >> 1 : reach / stride;
  return reach >= 0 && source * stride == reach && source < window->output[side] ? source : -1;
}

/* The same taps reach every stride-th pixel of a row, except near its ends. */
static Status x_rows(const void *block, i64 begin, i64 end) {
  const Depthwise *job = block;
  const Window window = job->window;
  const i64 channels = job->channels, rows = window.image[0], width = window.image[1], stride = window.stride[1];
  const i64 left = (window.size[1] - 1) * window.dilation[1] - window.padding[1];
  const i64 right = least(width, window.output[1] * stride - window.padding[1]);
  Run run = {.to_step = stride * channels, .from_step = channels, .channels = channels};
  for (i64 line = begin; line < end; line++) {
    const i64 image = line / rows, row = line % rows;
    for (i64 phase = 0; phase < least(stride, width); phase++) {
      for (i64 column = phase; column < width; column += run.pixels * stride) {
        const i64 pixels = left <= column && column < right ? ceil_div(right - column, stride) : 1;
        start(&run, job->x + (line * width + column) * channels, NULL, pixels);
        for (i64 i = 0, down; i < window.size[0]; i++) {
          if ((down = source_of(&window, 0, row, i)) < 0) continue;
          const T *grads = job->y + (image * window.output[0] + down) * window.output[1] * channels;
          for (i64 j = 0, source; j < window.size[1]; j++)
            if ((source = source_of(&window, 1, column, j)) >= 0)
              add(&run, grads + source * channels, job->filters + (i * window.size[1] + j) * channels);
        }
        finish(&run);
      }
    }
  }
  return OK;
}

#define CORRELATE(Type, lanes, times)                                                                  \
  for (; c + lanes * times <= channels; c += lanes * times) {                                          \
    Type totals[times];                                                                                \
    UNROLL for (int i = 0; i < times; i++) totals[i] = (Type){0};                                      \
    for (i64 p = 0; p < pixels; p++) UNROLL for (int i = 0; i < times; i++)                            \
      totals[i] += ((const Type *)(x + p * x_step + c))[i] * ((const Type *)(y + p * channels + c))[i]; \
    UNROLL for (int i = 0; i < times; i++) ((Type *)(tap + c))[i] += totals[i];                        \
  }

static void correlate(T *tap, const T *x, i64 x_step, const T *y, i64 pixels, i64 channels) {
  i64 c = 0;
  CORRELATE(Vector, LANES, 4) CORRELATE(Vector, LANES, 2) CORRELATE(Vector, LANES, 1) CORRELATE(Quad, 4, 1)
  CORRELATE(T, 1, 1)
}

static Status filter_images(const void *block, i64 begin, i64 end) {
  const Depthwise *job = block;
  const Window window = job->window;
  const i64 channels = job->channels, taps = window.size[0] * window.size[1], width = window.output[1];
  const i64 stretch = most(8, least(64, 3072 / channels)); /* of pixels, which all taps find in the cache */
  __builtin_memset(job->filters + begin * taps * channels, 0, (end - begin) * taps * channels * sizeof(T));
  for (i64 line = begin * window.output[0]; line < end * window.output[0]; line++) {
    const i64 image = line / window.output[0], row = line % window.output[0];
    for (i64 first = 0; first < width; first += stretch) {
      for (i64 j = 0; j < window.size[1]; j++) {
        const i64 left = most(first, first_inside(&window, j)), right = least(first + stretch, end_inside(&window, j));
        for (i64 i = 0, at; i < window.size[0] && left < right; i++)
          if ((at = pixel(&window, image, row, left, i, j)) >= 0)
            correlate(job->filters + (image * taps + i * window.size[1] + j) * channels, job->x + at * channels,
                      window.stride[1] * channels, job->y + (line * width + left) * channels, right - left, channels);
      }
    }
  }
  return OK;
}

static i64 cost_of(const Depthwise *job) {
  const Window *window = &job->window;
  const i64 windows = job->batch * window->output[0] * window->output[1];
  return windows * window->size[0] * window->size[1] * (job->channels / 4 + 8);
}

EXPORT Status forward(const Depthwise *job) {
  return tt_parallel(forward_rows, job, job->batch * job->window.output[0], cost_of(job));
}

EXPORT Status input_gradient(const Depthwise *job) {
  return tt_parallel(x_rows, job, job->batch * job->window.image[0], cost_of(job));
}

EXPORT Status weight_gradient(const Depthwise *job) {
  return tt_parallel(filter_images, job, job->batch, cost_of(job));
}
