/* y = x @ weight.T + bias, for a few packed rows x of float32 and a weight of HALF, which LOAD reads.
 *
 * Such a product waits for memory, so each row of the weight is widened in the cache, and never the whole of it.
 */
#include "prelude.h"
#include "runtime.h"
#include "sums.h"

typedef struct {
  const f32 *x;
  const HALF *weight;
  const f32 *bias; /* or NULL */
  f32 *y;
  i64 rows, inputs, outputs, weight_step;
} Linear;

static Status multiply_outputs(const void *block, i64 begin, i64 end) {
  const Linear *job = block;
  const i64 inputs = job->inputs;
  f32 *restrict wide = tt_scratch(FOR_KERNEL, inputs * sizeof(f32));
  if (!wide) return NO_MEMORY;
  for (i64 output = begin; output < end; output++) {
    const HALF *weight = job->weight + output * job->weight_step;
    for (i64 i = 0; i < inputs; i += 64 / sizeof(HALF)) __builtin_prefetch(weight + 4 * job->weight_step + i, 0, 2);
    for (i64 i = 0; i < inputs; i++) wide[i] = LOAD(weight[i]);
    for (i64 row = 0; row < job->rows; row++)
      job->y[row * job->outputs + output] = row_dot(job->x + row * inputs, wide, inputs) + (job->bias ? job->bias[output] : 0);
  }
  return OK;
}

EXPORT Status half_dots(const Linear *job) {
  return tt_parallel(multiply_outputs, job, job->outputs, (job->rows + 4) * job->inputs * job->outputs / 16);
}
