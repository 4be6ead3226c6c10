/* Max and average pooling of packed, channels-last images of T. Vectors run along the channels. */
#include "runtime.h"
#include "window.h"

/* Backward reads `pooled`, which is then a gradient, and writes `images`. */
typedef struct {
  T *images, *pooled;
  i32 *winners; /* NULL for an average */
  i64 batch, channels;
  Window window;
} Pool;

FN void pool_window(const Pool *job, i64 image, i64 row, i64 column, i64 out) {
  const i64 channels = job->channels, height = job->window.size[0], width = job->window.size[1];
  T *restrict y = job->pooled + out;
  i32 *restrict winners = job->winners ? job->winners + out : NULL;
  int is_first = 1;
  for (i64 i = 0; i < height; i++) {
    for (i64 j = 0; j < width; j++) {
      const i64 at = pixel(&job->window, image, row, column, i, j);
      if (at < 0) continue;
      const T *restrict x = job->images + at * channels;
      const i32 place = i * width + j;
      if (is_first) {
        INDEPENDENT for (i64 c = 0; c < channels; c++) y[c] = x[c];
        if (winners) for (i64 c = 0; c < channels; c++) winners[c] = place;
      } else if (winners) {
        INDEPENDENT for (i64 c = 0; c < channels; c++) {
          const T best = y[c], value = x[c];
          const i32 wins = -(!(value <= best) & (best == best)); /* the first NaN beats everything */
          winners[c] += wins & (place - winners[c]);
          y[c] = (value > best) | (value != value) ? value : best;
        }
      } else {
        INDEPENDENT for (i64 c = 0; c < channels; c++) y[c] += x[c];
      }
      is_first = 0;
    }
  }
  if (is_first) { /* all of the window is padding */
    for (i64 c = 0; c < channels; c++) y[c] = winners ? -__builtin_inf() : 0;
    if (winners) __builtin_memset(winners, 0, channels * sizeof(i32));
  }
  if (!winners) for (i64 c = 0; c < channels; c++) y[c] /= height * width;
}

static Status pool_rows(const void *block, i64 begin, i64 end) {
  const Pool *job = block;
  const i64 rows = job->window.output[0], columns = job->window.output[1];
  for (i64 line = begin; line < end; line++)
    for (i64 column = 0; column < columns; column++)
      pool_window(job, line / rows, line % rows, column, (line * columns + column) * job->channels);
  return OK;
}

FN void spread_window(const Pool *job, i64 image, i64 row, i64 column, i64 out) {
  const i64 channels = job->channels, height = job->window.size[0], width = job->window.size[1];
  const T *restrict grad = job->pooled + out, share = (T)1 / (height * width);
  const i32 *restrict winners = job->winners ? job->winners + out : NULL;
  for (i64 i = 0; i < height; i++) {
    for (i64 j = 0; j < width; j++) {
      const i64 at = pixel(&job->window, image, row, column, i, j);
      if (at < 0) continue;
      T *restrict dx = job->images + at * channels;
      const i32 place = i * width + j;
      if (!winners) {
        INDEPENDENT for (i64 c = 0; c < channels; c++) dx[c] += grad[c] * share;
        continue;
      }
      INDEPENDENT for (i64 c = 0; c < channels; c++) {
        const T given = grad[c];
        dx[c] += winners[c] == place ? given : 0;
      }
    }
  }
}

static Status spread_images(const void *block, i64 begin, i64 end) {
  const Pool *job = block;
  const Window *window = &job->window;
  const i64 rows = window->output[0], columns = window->output[1];
  const i64 size = window->image[0] * window->image[1] * job->channels;
  for (i64 image = begin; image < end; image++) {
    __builtin_memset(job->images + image * size, 0, size * sizeof(T));
    for (i64 row = 0; row < rows; row++)
      for (i64 column = 0; column < columns; column++)
        spread_window(job, image, row, column, ((image * rows + row) * columns + column) * job->channels);
  }
  return OK;
}

static i64 cost_of(const Pool *job) {
  const Window *window = &job->window;
  const i64 windows = job->batch * window->output[0] * window->output[1];
  return windows * window->size[0] * window->size[1] * (job->channels / 2 + 8);
}

EXPORT Status pool(const Pool *job) {
  return tt_parallel(pool_rows, job, job->batch * job->window.output[0], cost_of(job));
}

EXPORT Status pool_backward(const Pool *job) { return tt_parallel(spread_images, job, job->batch, cost_of(job)); }
