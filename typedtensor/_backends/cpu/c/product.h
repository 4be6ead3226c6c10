/* The block of a product: c[batch, m, n] = bias[batch, n] + the sum over k of a[batch, m, k] * b[batch, k, n].
 *
 * Each of the four indices runs over up to three axes with strides of their own. That makes a convolution a product
 * too, with no copy of its windows: m runs over (image, row, column) and k over (channel, window row, window column).
 * Only c is restricted: along n it has no gaps.
 */
#include "runtime.h"

#ifndef OPERAND
#define OPERAND T
#endif

enum { AXES = 3 };

typedef struct {
  i64 shape[AXES], a[AXES], b[AXES], c[AXES]; /* the strides of an operand that lacks this index are 0 */
} Index;

typedef struct {
  const OPERAND *a, *b;
  T *c;
  const T *bias; /* or NULL; it has no gaps */
  Index batch, m, n, k;
  i64 bias_step;    /* from one batch to the next */
  i64 has_epilogue; /* if so, the block of a map over (batch and m, n) follows, to run on each finished part of c */
} Product;

FN i64 extent(const Index *index) { return index->shape[0] * index->shape[1] * index->shape[2]; }

FN Index one_axis(i64 size, i64 a, i64 b, i64 c) { return (Index){{1, 1, size}, {0, 0, a}, {0, 0, b}, {0, 0, c}}; }
