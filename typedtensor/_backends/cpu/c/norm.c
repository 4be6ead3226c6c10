/* Layer norm and RMS norm over the rows of a packed matrix of T. */
#include "runtime.h"
#include "sums.h"

typedef struct {
  const T *x, *weight, *bias; /* the last two may be NULL */
  T *y, *mean, *variance;
  i64 rows, width, center;
  f64 eps;
} Norm;

FN T inverse_deviation(T variance, f64 eps) { return 1 / (T)__builtin_sqrt(variance + (T)eps); }

static Status norm_rows(const void *block, i64 begin, i64 end) {
  const Norm *job = block;
  const i64 width = job->width;
  const T *restrict weight = job->weight, *restrict bias = job->bias;
  for (i64 row = begin; row < end; row++) {
    const T *restrict x = job->x + row * width;
    T *restrict y = job->y + row * width;
    /* Measured from the first element, the mean of a constant row is exact. */
    const T mean = job->mean[row] = job->center ? x[0] + sum_shifted(x, x, x[0], width) / width : 0;
    const T variance = job->variance[row] = sum_shifted_squares(x, x, mean, width) / width;
    const T scale = inverse_deviation(variance, job->eps);
    if (weight) for (i64 i = 0; i < width; i++) y[i] = (x[i] - mean) * scale * weight[i];
    else for (i64 i = 0; i < width; i++) y[i] = (x[i] - mean) * scale;
    if (bias) for (i64 i = 0; i < width; i++) y[i] += bias[i];
  }
  return OK;
}

EXPORT Status norm(const Norm *job) { return tt_parallel(norm_rows, job, job->rows, job->rows * job->width); }

typedef struct {
  const T *grad, *x, *weight, *mean, *variance;
  T *dx;   /* or NULL */
  T *sums; /* or NULL: for each group of rows, its part of the weight's gradient and then of the bias's */
  i64 rows, width, center, group;
  f64 eps;
} NormBackward;

static Status norm_backward_groups(const void *block, i64 begin, i64 end) {
  const NormBackward *job = block;
  const i64 width = job->width;
  const T *restrict weight = job->weight;
  if (job->sums) __builtin_memset(job->sums + 2 * begin * width, 0, 2 * (end - begin) * width * sizeof(T));
  for (i64 row = begin * job->group; row < least(job->rows, end * job->group); row++) {
    const T *grad = job->grad + row * width, *restrict x = job->x + row * width;
    const T mean = job->mean[row], scale = inverse_deviation(job->variance[row], job->eps);
    if (job->sums) {
      T *dweight = job->sums + 2 * (row / job->group) * width, *dbias = dweight + width;
      INDEPENDENT for (i64 i = 0; i < width; i++) {
        dweight[i] += grad[i] * (x[i] - mean) * scale;
        dbias[i] += grad[i];
      }
    }
    if (!job->dx) continue;
    T *dx = job->dx + row * width;
    if (weight) {
      INDEPENDENT for (i64 i = 0; i < width; i++) dx[i] = grad[i] * weight[i];
      grad = dx;
    }
    const T shift = job->center ? row_sum(grad, width) / width : 0;
    const T slope = sum_shifted_products(x, grad, mean, width) * scale * scale / width;
    INDEPENDENT for (i64 i = 0; i < width; i++) dx[i] = (grad[i] - shift - (x[i] - mean) * slope) * scale;
  }
  return OK;
}

EXPORT Status norm_backward(const NormBackward *job) {
  return tt_parallel(norm_backward_groups, job, ceil_div(job->rows, job->group), 2 * job->rows * job->width);
}
