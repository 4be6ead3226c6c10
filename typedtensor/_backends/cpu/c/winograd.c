/* 3 x 3 convolution with stride 1 by Winograd's minimal filtering, F(2 x 2, 3 x 3).
 *
 * A patch is 2 x 2 pixels of the output. Transformed, its 4 x 4 pixels of input and each filter are 16 numbers, which
 * multiply one to one: 16 products in place of 36. Summed over the channels, that is 16 matrix products.
 *
 *   patch = A' ((G filter G') * (B' input B)) A
 *
 * Images are packed and channels-last, and both numbers of channels are multiples of 16.
 */
#include "runtime.h"
#include "tile.h"

enum { POINTS = 16, GAP = LINE /* after each row in scratch, so that rows do not fight over one set of the cache */ };

/* Each transform is applied down the columns and then along the rows. This is one column or row, `step` apart. */
FN void by_b_transposed(Vector *v, int step) {
  const Vector a = v[0], b = v[step], c = v[2 * step], d = v[3 * step];
  v[0] = a - c, v[step] = b + c, v[2 * step] = c - b, v[3 * step] = b - d;
}

FN void by_g(Vector *v, int step) {
  const Vector a = v[0], b = v[step], c = v[2 * step];
  v[step] = (a + c + b) * (T)0.5, v[2 * step] = (a + c - b) * (T)0.5, v[3 * step] = c;
}

FN void by_a_transposed(Vector *v, int step) {
  const Vector a = v[0], b = v[step], c = v[2 * step], d = v[3 * step];
  v[0] = a + b + c, v[step] = b - c - d;
}

FN void by_a(Vector *v, int step) {
  const Vector a = v[0], b = v[step];
  v[step] = a + b, v[2 * step] = a - b, v[3 * step] = -b;
}

FN void by_g_transposed(Vector *v, int step) {
  const Vector a = v[0], b = v[step], c = v[2 * step], d = v[3 * step];
  v[0] = a + (b + c) * (T)0.5, v[step] = (b - c) * (T)0.5, v[2 * step] = d + (b + c) * (T)0.5;
}

/* Transforms the top left `before` x `before` of a 4 x 4 array into its top left `after` x `after`. */
#define TRANSFORM(by, v, before, after)                              \
  UNROLL for (int side = 0; side < before; side++) by(v + side, 4); \
  UNROLL for (int side = 0; side < after; side++) by(v + 4 * side, 1);

/* Transformed filters are [point][output / PANEL][input][output % PANEL]: panels, as tile.h reads them. */
FN i64 filter_offset(i64 inputs, i64 outputs, i64 point, i64 input, i64 output) {
  return (point * round_up(outputs, PANEL) + output / PANEL * PANEL) * inputs + input * PANEL + output % PANEL;
}

typedef struct {
  T *weight, *filters;
  i64 outputs, inputs;
  i64 steps[4]; /* the weight's strides */
  i64 parts;    /* of a gradient, whose filters are the sum of so many arrays */
} Filters;

static Status transform_filters(const void *block, i64 begin, i64 end) {
  const Filters *job = block;
  const i64 *steps = job->steps, plane = filter_offset(job->inputs, job->outputs, 1, 0, 0);
  for (i64 output = begin * PANEL; output < end * PANEL; output += PANEL) {
    for (i64 input = 0; input < job->inputs; input++) {
      for (i64 first = output; first < output + PANEL; first += LANES) {
        Vector v[POINTS] = {0};
        const T *weight = job->weight + first * steps[0] + input * steps[1];
        if (first < job->outputs) UNROLL for (int tap = 0; tap < 9; tap++) {
          const T *from = weight + tap / 3 * steps[2] + tap % 3 * steps[3];
          UNROLL for (int lane = 0; lane < LANES; lane++) v[tap / 3 * 4 + tap % 3][lane] = from[lane * steps[0]];
        }
        TRANSFORM(by_g, v, 3, 4)
        T *to = job->filters + filter_offset(job->inputs, job->outputs, 0, input, first);
        UNROLL for (int point = 0; point < POINTS; point++) VECTOR_AT(to + point * plane) = v[point];
      }
    }
  }
  return OK;
}

EXPORT Status filters(const Filters *job) {
  return tt_parallel(transform_filters, job, ceil_div(job->outputs, PANEL), 10 * job->outputs * job->inputs);
}

/* The weight's gradient has no gaps along the outputs. */
static Status restore_filters(const void *block, i64 begin, i64 end) {
  const Filters *job = block;
  const i64 *steps = job->steps, plane = filter_offset(job->inputs, job->outputs, 1, 0, 0);
  for (i64 input = begin; input < end; input++) {
    for (i64 output = 0; output < job->outputs; output += LANES) {
      Vector v[POINTS] = {0};
      const T *from = job->filters + filter_offset(job->inputs, job->outputs, 0, input, output);
      for (i64 part = 0; part < job->parts; part++, from += POINTS * plane)
        UNROLL for (int point = 0; point < POINTS; point++) v[point] += VECTOR_AT(from + point * plane);
      TRANSFORM(by_g_transposed, v, 4, 3)
      T *to = job->weight + output + input * steps[1];
      UNROLL for (int tap = 0; tap < 9; tap++)
        VECTOR_AT(to + tap / 3 * steps[2] + tap % 3 * steps[3]) = v[tap / 3 * 4 + tap % 3];
    }
  }
  return OK;
}

EXPORT Status weight_from_filters(const Filters *job) {
  return tt_parallel(restore_filters, job, job->inputs, 4 * job->parts * job->outputs * job->inputs);
}

#include "winograd_patches.h"
