/* Convolution of packed, channels-last images of T with one filter for each channel. Vectors run along the channels. */
#include "runtime.h"
#include "window.h"

/* Each pass writes one of the first three, which is then a gradient unless it is y. */
typedef struct {
  T *x, *y;
  T *filters; /* (h, w, channels); as a gradient, one such array for each image */
  const T *bias;
  i64 batch, channels;
  Window window;
} Depthwise;

typedef enum { TO_Y, TO_X, TO_FILTERS } Pass;

FN void convolve_row(const Pass pass, const Depthwise *job, i64 image, i64 row) {
  const Window *window = &job->window;
  const i64 channels = job->channels, height = window->size[0], width = window->size[1];
  for (i64 column = 0; column < window->output[1]; column++) {
    T *y = job->y + ((image * window->output[0] + row) * window->output[1] + column) * channels;
    T *filter = job->filters + (pass == TO_FILTERS ? image * height * width * channels : 0);
    if (pass == TO_Y && job->bias) INDEPENDENT for (i64 c = 0; c < channels; c++) y[c] = job->bias[c];
    if (pass == TO_Y && !job->bias) __builtin_memset(y, 0, channels * sizeof(T));
    for (i64 i = 0; i < height; i++) {
      for (i64 j = 0; j < width; j++, filter += channels) {
        const i64 at = pixel(window, image, row, column, i, j);
        if (at < 0) continue;
        T *x = job->x + at * channels;
        T *sum = pass == TO_Y ? y : pass == TO_X ? x : filter;
        const T *a = pass == TO_X ? y : x, *b = pass == TO_FILTERS ? y : filter;
        INDEPENDENT for (i64 c = 0; c < channels; c++) sum[c] += a[c] * b[c];
      }
    }
  }
}

static Status forward_rows(const void *block, i64 begin, i64 end) {
  const Depthwise *job = block;
  const i64 rows = job->window.output[0];
  for (i64 line = begin; line < end; line++) convolve_row(TO_Y, job, line / rows, line % rows);
  return OK;
}

FN Status backward_images(const Pass pass, const Depthwise *job, i64 begin, i64 end) {
  const i64 *sides = pass == TO_X ? job->window.image : job->window.size, size = sides[0] * sides[1] * job->channels;
  for (i64 image = begin; image < end; image++) {
    __builtin_memset((pass == TO_X ? job->x : job->filters) + image * size, 0, size * sizeof(T));
    for (i64 row = 0; row < job->window.output[0]; row++) convolve_row(pass, job, image, row);
  }
  return OK;
}

static Status x_images(const void *job, i64 begin, i64 end) { return backward_images(TO_X, job, begin, end); }
static Status filter_images(const void *job, i64 begin, i64 end) {
  return backward_images(TO_FILTERS, job, begin, end);
}

static i64 cost_of(const Depthwise *job) {
  const Window *window = &job->window;
  const i64 windows = job->batch * window->output[0] * window->output[1];
  return windows * window->size[0] * window->size[1] * (job->channels / 4 + 8);
}

EXPORT Status forward(const Depthwise *job) {
  return tt_parallel(forward_rows, job, job->batch * job->window.output[0], cost_of(job));
}

EXPORT Status input_gradient(const Depthwise *job) { return tt_parallel(x_images, job, job->batch, cost_of(job)); }
EXPORT Status weight_gradient(const Depthwise *job) {
  return tt_parallel(filter_images, job, job->batch, cost_of(job));
}
