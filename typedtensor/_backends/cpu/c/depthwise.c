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
} Depthwise;

/* Each pass is many sums of products of two pixels. A sum's terms are listed, and then added up in registers. */
enum { MOST_TERMS = 64, AT_ONCE = 4 };

typedef struct {
  T *to;
  const T *before; /* what the sum starts from, or NULL for 0 */
  i64 channels, count;
  const T *a[MOST_TERMS], *b[MOST_TERMS];
} Sum;

#define ADD_UP(Type, lanes, times)                                                                        \
  for (; c + lanes * times <= channels; c += lanes * times) {                                             \
    Type totals[times];                                                                                   \
    UNROLL for (int i = 0; i < times; i++) totals[i] = before ? ((const Type *)(before + c))[i] : (Type){0}; \
    for (i64 term = 0; term < count; term++)                                                              \
      UNROLL for (int i = 0; i < times; i++)                                                              \
        totals[i] += ((const Type *)(sum->a[term] + c))[i] * ((const Type *)(sum->b[term] + c))[i];       \
    UNROLL for (int i = 0; i < times; i++) ((Type *)(to + c))[i] = totals[i];                             \
  }

static void finish(Sum *sum) {
  const i64 channels = sum->channels, count = sum->count;
  const T *before = sum->before;
  T *to = sum->to;
  i64 c = 0;
  ADD_UP(Vector, LANES, AT_ONCE) ADD_UP(Vector, LANES, 2) ADD_UP(Vector, LANES, 1) ADD_UP(Quad, 4, 1) ADD_UP(T, 1, 1)
  sum->before = to, sum->count = 0;
}

FN void start(Sum *sum, const Depthwise *job, T *to, const T *before) {
  sum->to = to, sum->before = before, sum->channels = job->channels, sum->count = 0;
}

FN void add(Sum *sum, const T *a, const T *b) {
  if (sum->count == MOST_TERMS) finish(sum);
  sum->a[sum->count] = a, sum->b[sum->count++] = b;
}

static Status forward_rows(const void *block, i64 begin, i64 end) {
  const Depthwise *job = block;
  const Window window = job->window;
  const i64 channels = job->channels, rows = window.output[0];
  Sum sum;
  for (i64 line = begin; line < end; line++) {
    const i64 image = line / rows, row = line % rows;
    for (i64 column = 0; column < window.output[1]; column++) {
      start(&sum, job, job->y + (line * window.output[1] + column) * channels, job->bias);
      const T *filter = job->filters;
      for (i64 i = 0; i < window.size[0]; i++)
        for (i64 j = 0, at; j < window.size[1]; j++, filter += channels)
          if ((at = pixel(&window, image, row, column, i, j)) >= 0) add(&sum, job->x + at * channels, filter);
      finish(&sum);
    }
  }
  return OK;
}

/* The output that reaches `place` of the image through this tap, along one side, or -1. */
FN i64 source_of(const Window *window, int side, i64 place, i64 tap) {
  const i64 reach = place + window->padding[side] - tap * window->dilation[side], stride = window->stride[side];
  const i64 source = stride == 1 ? reach : stride == 2 ? reach >> 1 : reach / stride;
  return reach >= 0 && source * stride == reach && source < window->output[side] ? source : -1;
}

static Status x_rows(const void *block, i64 begin, i64 end) {
  const Depthwise *job = block;
  const Window window = job->window;
  const i64 channels = job->channels, rows = window.image[0];
  Sum sum;
  for (i64 line = begin; line < end; line++) {
    const i64 image = line / rows, row = line % rows;
    for (i64 column = 0; column < window.image[1]; column++) {
      start(&sum, job, job->x + (line * window.image[1] + column) * channels, NULL);
      for (i64 i = 0, down; i < window.size[0]; i++) {
        if ((down = source_of(&window, 0, row, i)) < 0) continue;
        const T *grads = job->y + (image * window.output[0] + down) * window.output[1] * channels;
        for (i64 j = 0, right; j < window.size[1]; j++)
          if ((right = source_of(&window, 1, column, j)) >= 0)
            add(&sum, grads + right * channels, job->filters + (i * window.size[1] + j) * channels);
      }
      finish(&sum);
    }
  }
  return OK;
}

static Status filter_images(const void *block, i64 begin, i64 end) {
  const Depthwise *job = block;
  const Window window = job->window;
  const i64 channels = job->channels, taps = window.size[0] * window.size[1];
  const i64 stretch = most(4, least(MOST_TERMS, 3072 / channels)); /* of pixels, which all taps find in the cache */
  Sum sum;
  __builtin_memset(job->filters + begin * taps * channels, 0, (end - begin) * taps * channels * sizeof(T));
  for (i64 line = begin * window.output[0]; line < end * window.output[0]; line++) {
    const i64 image = line / window.output[0], row = line % window.output[0];
    for (i64 first = 0; first < window.output[1]; first += stretch) {
      T *filter = job->filters + image * taps * channels;
      for (i64 i = 0; i < window.size[0]; i++)
        for (i64 j = 0; j < window.size[1]; j++, filter += channels) {
          start(&sum, job, filter, filter);
          for (i64 column = first, at; column < least(first + stretch, window.output[1]); column++)
            if ((at = pixel(&window, image, row, column, i, j)) >= 0)
              add(&sum, job->x + at * channels, job->y + (line * window.output[1] + column) * channels);
          finish(&sum);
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
