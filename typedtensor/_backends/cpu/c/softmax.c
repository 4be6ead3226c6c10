/* Softmax and cross entropy over the rows of a packed matrix of T. EXP and LOG are T's functions.
 *
 * Short rows are taken in groups, so that the exponentials, which cost the most, fill whole vectors.
 */
#include "prelude.h"
#include "runtime.h"
#include "sums.h"

enum { GROUP_ROWS = 128, GROUP_ELEMENTS = 2048 };

FN i64 rows_per_group(i64 width) { return most(1, least(GROUP_ROWS, GROUP_ELEMENTS / width)); }

static void exponentiate(T *y, i64 count) {
  for (i64 i = 0; i < count; i++) y[i] = EXP(y[i]);
}

static void take_logarithms(T *y, i64 count) {
  for (i64 i = 0; i < count; i++) y[i] = LOG(y[i]);
}

/* y = exp(x - the row's maximum), with each row's maximum and its sum of y. */
static void shifted_exp(const T *restrict x, T *restrict y, i64 rows, i64 width, T *tops, T *totals) {
  for (i64 row = 0; row < rows; row++) {
    const T top = tops[row] = row_max(x + row * width, width);
    for (i64 i = row * width; i < (row + 1) * width; i++) y[i] = x[i] - top;
  }
  exponentiate(y, rows * width);
  for (i64 row = 0; row < rows; row++) totals[row] = row_sum(y + row * width, width);
}

static void divide_rows(T *y, i64 rows, i64 width, const T *totals) {
  for (i64 row = 0; row < rows; row++, y += width) {
    const T share = 1 / totals[row];
    for (i64 i = 0; i < width; i++) y[i] *= share;
  }
}

typedef struct {
  const T *x;
  T *y;
  i64 rows, width, log;
} Softmax;

static Status softmax_rows(const void *block, i64 begin, i64 end) {
  const Softmax *job = block;
  const i64 width = job->width, group = rows_per_group(width);
  for (; begin < end; begin += group) {
    const i64 rows = least(group, end - begin);
    const T *restrict x = job->x + begin * width;
    T *y = job->y + begin * width, tops[GROUP_ROWS], totals[GROUP_ROWS];
    shifted_exp(x, y, rows, width, tops, totals);
    if (!job->log) {
      divide_rows(y, rows, width, totals);
      continue;
    }
    take_logarithms(totals, rows);
    for (i64 row = 0; row < rows; row++)
      for (i64 i = row * width; i < (row + 1) * width; i++) y[i] = x[i] - tops[row] - totals[row];
  }
  return OK;
}

EXPORT Status softmax(const Softmax *job) {
  return tt_parallel(softmax_rows, job, job->rows, 4 * job->rows * job->width);
}

typedef struct {
  const T *grad, *y;
  T *dx;
  i64 rows, width, log;
} SoftmaxBackward;

static Status softmax_backward_rows(const void *block, i64 begin, i64 end) {
  const SoftmaxBackward *job = block;
  const i64 width = job->width, group = rows_per_group(width);
  for (; begin < end; begin += group) {
    const i64 rows = least(group, end - begin);
    const T *grad = job->grad + begin * width, *y = job->y + begin * width;
    T *dx = job->dx + begin * width;
    if (job->log) INDEPENDENT for (i64 i = 0; i < rows * width; i++) dx[i] = EXP(y[i]);
    for (i64 row = 0; row < rows; row++, grad += width, y += width, dx += width) {
      const T total = job->log ? row_sum(grad, width) : row_dot(grad, y, width);
      if (job->log) INDEPENDENT for (i64 i = 0; i < width; i++) dx[i] = grad[i] - dx[i] * total;
      else INDEPENDENT for (i64 i = 0; i < width; i++) dx[i] = y[i] * (grad[i] - total);
    }
  }
  return OK;
}

EXPORT Status softmax_backward(const SoftmaxBackward *job) {
  return tt_parallel(softmax_backward_rows, job, job->rows, 2 * job->rows * job->width);
}

/* Both read the logits. Forward writes each row's loss. Backward reads each loss's gradient, and writes dx. */
typedef struct {
  const T *x;
  T *dx, *per_row;
  const void *labels;
  i64 per_row_step, label_step, label_itemsize;
  i64 rows, width;
  i64 ignores, ignored; /* whether a label counts for nothing, and which */
} CrossEntropy;

FN i64 label_of(const CrossEntropy *job, i64 row) {
  return index_at(job->labels, job->label_itemsize, row * job->label_step);
}

static Status cross_entropy_rows(const void *block, i64 begin, i64 end) {
  const CrossEntropy *job = block;
  const i64 width = job->width, group = rows_per_group(width);
  T *y = tt_scratch(FOR_KERNEL, group * width * sizeof(T)), tops[GROUP_ROWS], totals[GROUP_ROWS];
  if (!y) return NO_MEMORY;
  for (; begin < end; begin += group) {
    const i64 rows = least(group, end - begin);
    const T *x = job->x + begin * width;
    shifted_exp(x, y, rows, width, tops, totals);
    take_logarithms(totals, rows);
    for (i64 row = 0; row < rows; row++) {
      const i64 label = label_of(job, begin + row);
      if (job->ignores && label == job->ignored) job->per_row[begin + row] = 0;
      else if (label < 0 || label >= width) return tt_bad_index(label, width);
      else job->per_row[begin + row] = totals[row] - (x[row * width + label] - tops[row]);
    }
  }
  return OK;
}

EXPORT Status cross_entropy(const CrossEntropy *job) {
  return tt_parallel(cross_entropy_rows, job, job->rows, 4 * job->rows * job->width);
}

static Status cross_entropy_backward_rows(const void *block, i64 begin, i64 end) {
  const CrossEntropy *job = block;
  const i64 width = job->width, group = rows_per_group(width);
  for (; begin < end; begin += group) {
    const i64 rows = least(group, end - begin);
    T *dx = job->dx + begin * width, tops[GROUP_ROWS], totals[GROUP_ROWS];
    shifted_exp(job->x + begin * width, dx, rows, width, tops, totals);
    for (i64 row = 0; row < rows; row++, dx += width) {
      const i64 label = label_of(job, begin + row);
      if (job->ignores && label == job->ignored) {
        __builtin_memset(dx, 0, width * sizeof(T));
        continue;
      }
      if (label < 0 || label >= width) return tt_bad_index(label, width);
      const T grad = job->per_row[(begin + row) * job->per_row_step], share = 1 / totals[row], chosen = dx[label];
      for (i64 i = 0; i < width; i++) dx[i] = grad * (dx[i] * share);
      dx[label] = grad * (chosen * share - 1);
    }
  }
  return OK;
}

EXPORT Status cross_entropy_backward(const CrossEntropy *job) {
  return tt_parallel(cross_entropy_backward_rows, job, job->rows, 4 * job->rows * job->width);
}
