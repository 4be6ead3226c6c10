/* The two passes of winograd.c over the images. Each transforms a batch of patches at a time, within the cache. */

typedef struct {
  T *x, *y, *filters;
  const T *bias; /* or NULL */
  T *weight;     /* or its gradient */
  i64 steps[4];  /* its strides */
  i64 batch, inputs, outputs;
  i64 image[2], output[2], padding[2];
  i64 parts;        /* of the filters' gradient, each summed over a fixed share of the patches */
  i64 has_epilogue; /* as in product.h, over (pixels, outputs) */
} Winograd;

/* A batch of transformed patches: [patch][point][channel]. */
typedef struct {
  T *start;
  i64 point, patch; /* strides */
} Patches;

typedef struct {
  Patches x, y;
  T *zeros, *spare; /* pixels that stand for those outside an image */
  i64 *depths;
} Workspace;

static int make_workspace(const Winograd *job, i64 patches, Workspace *space) {
  const i64 x_point = job->inputs + GAP, y_point = round_up(job->outputs, PANEL) + GAP, pixel = most(x_point, y_point);
  const i64 x_patch = POINTS * x_point + GAP, y_patch = POINTS * y_point + GAP, size = patches * (x_patch + y_patch);
  T *start = tt_scratch(FOR_KERNEL, (size + 2 * pixel) * sizeof(T) + (job->inputs + patches) * sizeof(i64));
  if (!start) return 0;
  *space = (Workspace){
      .x = {start, x_point, x_patch},
      .y = {start + patches * x_patch, y_point, y_patch},
      .zeros = start + size,
      .spare = start + size + pixel,
      .depths = (i64 *)(start + size + 2 * pixel),
  };
  __builtin_memset(space->zeros, 0, pixel * sizeof(T));
  return 1;
}

typedef struct {
  i64 image, row, column; /* of a patch's first pixel in the output */
} Place;

FN i64 count_patches(const Winograd *job) {
  return job->batch * ceil_div(job->output[0], 2) * ceil_div(job->output[1], 2);
}

FN Place place_of(const Winograd *job, i64 patch) {
  const i64 down = ceil_div(job->output[0], 2), across = ceil_div(job->output[1], 2);
  return (Place){patch / across / down, patch / across % down * 2, patch % across * 2};
}

FN void advance(const Winograd *job, Place *at) {
  if ((at->column += 2) < job->output[1]) return;
  at->column = 0;
  if ((at->row += 2) < job->output[0]) return;
  at->row = 0;
  at->image++;
}

FN T *pixel_at(T *images, const i64 *size, i64 channels, i64 image, i64 row, i64 column, T *outside) {
  if (row < 0 || row >= size[0] || column < 0 || column >= size[1]) return outside;
  return images + ((image * size[0] + row) * size[1] + column) * channels;
}

FN void find_outputs(const Winograd *job, Place at, T *outside, T **pixels) {
  UNROLL for (int i = 0; i < 4; i++)
    pixels[i] = pixel_at(job->y, job->output, job->outputs, at.image, at.row + i / 2, at.column + i % 2, outside);
}

static void transform_inputs(const Winograd *job, const Workspace *space, Place at, i64 count) {
  const i64 channels = job->inputs, step = space->x.point;
  for (i64 patch = 0; patch < count; patch++, advance(job, &at)) {
    const i64 top = at.row - job->padding[0], left = at.column - job->padding[1];
    const T *pixels[POINTS];
    UNROLL for (int i = 0; i < POINTS; i++)
      pixels[i] = pixel_at(job->x, job->image, channels, at.image, top + i / 4, left + i % 4, space->zeros);
    T *to = space->x.start + patch * space->x.patch;
    for (i64 c = 0; c < channels; c += LANES) {
      Vector v[POINTS];
      UNROLL for (int i = 0; i < POINTS; i++) v[i] = VECTOR_AT(pixels[i] + c);
      TRANSFORM(by_b_transposed, v, 4, 4)
      UNROLL for (int i = 0; i < POINTS; i++) VECTOR_AT(to + i * step + c) = v[i];
    }
  }
}

/* The transforms subtract, so they turn an infinity into NaN, spread a NaN, and may overflow on their own. Whatever
 * comes out not finite is therefore summed again directly. A sum stops at NaN, so a run that diverges stays quick. */
FN int is_finite(Vector v) { return sum_of_lanes(v * 0) == 0; }

static void sum_patch_directly(const Winograd *job, const Workspace *space, Place at, T **pixels) {
  const i64 *steps = job->steps, top = at.row - job->padding[0], left = at.column - job->padding[1];
  for (int i = 0; i < 4; i++) {
    for (i64 output = 0; output < job->outputs; output++) {
      T sum = job->bias ? job->bias[output] : 0;
      for (int tap = 0; tap < 9 && sum == sum; tap++) {
        const i64 row = top + i / 2 + tap / 3, column = left + i % 2 + tap % 3;
        const T *x = pixel_at(job->x, job->image, job->inputs, at.image, row, column, space->zeros);
        const T *weight = job->weight + output * steps[0] + tap / 3 * steps[2] + tap % 3 * steps[3];
        for (i64 input = 0; input < job->inputs && sum == sum; input++) sum += x[input] * weight[input * steps[1]];
      }
      pixels[i][output] = sum;
    }
  }
}

static Vector sum_tap_directly(const Winograd *job, i64 input, i64 output, int tap) {
  Vector total = {0};
  const T *grad = job->y + output;
  for (i64 line = 0; line < job->batch * job->output[0]; line++) {
    const i64 image = line / job->output[0], row = line % job->output[0] + tap / 3 - job->padding[0];
    Vector sum = {0};
    for (i64 column = 0; column < job->output[1]; column++, grad += job->outputs) {
      const T *x = pixel_at(job->x, job->image, job->inputs, image, row, column + tap % 3 - job->padding[1], NULL);
      sum += (x ? x[input] : 0) * VECTOR_AT(grad);
    }
    total += sum;
    if (!sum_of_lanes(select_lanes(total == total, (Vector){0} + 1, (Vector){0}))) break;
  }
  return total;
}

/* Here y is the output's gradient. The weight's has no gaps along the outputs. */
EXPORT Status mend_weight(const Winograd *job) {
  const i64 *steps = job->steps;
  for (int tap = 0; tap < 9; tap++)
    for (i64 input = 0; input < job->inputs; input++)
      for (i64 output = 0; output < job->outputs; output += LANES) {
        T *at = job->weight + output + input * steps[1] + tap / 3 * steps[2] + tap % 3 * steps[3];
        if (!is_finite(VECTOR_AT(at))) VECTOR_AT(at) = sum_tap_directly(job, input, output, tap);
      }
  return OK;
}

static void restore_outputs(const Winograd *job, const Workspace *space, Place at, i64 count) {
  const i64 channels = job->outputs, step = space->y.point;
  const T *bias = job->bias ? job->bias : space->zeros;
  for (i64 patch = 0; patch < count; patch++, advance(job, &at)) {
    T *pixels[4];
    find_outputs(job, at, space->spare, pixels);
    const T *from = space->y.start + patch * space->y.patch;
    Vector total = {0};
    for (i64 c = 0; c < channels; c += LANES) {
      Vector v[POINTS];
      UNROLL for (int i = 0; i < POINTS; i++) v[i] = VECTOR_AT(from + i * step + c);
      TRANSFORM(by_a_transposed, v, 4, 2)
      UNROLL for (int i = 0; i < 4; i++) VECTOR_AT(pixels[i] + c) = v[i / 2 * 4 + i % 2] + VECTOR_AT(bias + c);
      total += (v[0] + v[1]) + (v[4] + v[5]);
    }
    if (!is_finite(total)) sum_patch_directly(job, space, at, pixels);
  }
}

static void transform_output_gradients(const Winograd *job, const Workspace *space, Place at, i64 count) {
  const i64 channels = job->outputs, step = space->y.point;
  for (i64 patch = 0; patch < count; patch++, advance(job, &at)) {
    T *pixels[4], *to = space->y.start + patch * space->y.patch;
    find_outputs(job, at, space->zeros, pixels);
    for (i64 c = 0; c < round_up(channels, PANEL / 2); c += LANES) {
      Vector v[POINTS];
      UNROLL for (int i = 0; i < 4; i++) v[i / 2 * 4 + i % 2] = VECTOR_AT(c < channels ? pixels[i] + c : space->zeros);
      TRANSFORM(by_a, v, 2, 4)
      UNROLL for (int i = 0; i < POINTS; i++) VECTOR_AT(to + i * step + c) = v[i];
    }
  }
}

/* c[i] = a[i] times one panel, for rows i that lie a_step and c_step apart. The last tiles are about equally high. */
static void multiply_panel(Tile *tile, const T *a, i64 a_step, const T *panel, i64 width, T *c, i64 c_step, i64 rows) {
  for (int tiles = ceil_div(rows, TILE_ROWS); tiles > 0; tiles--) {
    const int height = rows >= TILE_ROWS + 4 || rows == TILE_ROWS ? TILE_ROWS : (int)(rows - 1) / tiles + 1;
    for (int i = 0; i < height; i++, a += a_step, c += c_step) {
      tile->a[i] = a;
      tile->c[i] = c;
    }
    tile_for(height, width)(tile, panel, NULL, 0);
    rows -= height;
  }
}

/* About the pixels that `count` patches from `at` on will newly reach, from `down` rows below, in `times` parts. */
FN Ahead pixels_ahead(const T *images, const i64 *size, i64 channels, Place at, i64 down, i64 count, i64 times) {
  const T *first = images + ((at.image * size[0] + at.row + down) * size[1] + 2 * at.column) * channels;
  return (Ahead){first, 4 * count * channels / times};
}

static Status run_epilogue(const Winograd *job, Place at, i64 count) {
  const i64 height = job->output[0], width = job->output[1];
  Status status = OK;
  while (count > 0 && status == OK) {
    const i64 columns = least(2 * count, width - at.column);
    for (i64 row = at.row; row < least(at.row + 2, height) && status == OK; row++)
      status = tt_map_rectangle(job + 1, (at.image * height + row) * width + at.column, columns, 0, job->outputs);
    count -= ceil_div(columns, 2);
    at.column += columns;
    advance(job, &at);
  }
  return status;
}

static Status convolve_patches(const void *block, i64 begin, i64 end) {
  const Winograd *job = block;
  const i64 inputs = job->inputs, outputs = job->outputs;
  /* Filters that do not fit in the level 2 cache should be read less often. */
  const i64 batch = even_piece(end - begin, inputs * outputs > 4096 ? 10 * TILE_ROWS : 4 * TILE_ROWS, TILE_ROWS);
  Workspace space;
  if (!make_workspace(job, batch, &space)) return NO_MEMORY;
  for (i64 input = 0; input < inputs; input++) space.depths[input] = input;
  Tile tile = {.a_depths = space.depths, .depth = inputs, .b_step = PANEL, .b_ahead = 16 * PANEL};

  for (; begin < end; begin += batch) {
    const i64 count = least(batch, end - begin);
    const Place at = place_of(job, begin);
    transform_inputs(job, &space, at, count);
    const i64 panels = POINTS * ceil_div(outputs, PANEL);
    const Place next = place_of(job, begin + count);
    Ahead x = pixels_ahead(job->x, job->image, inputs, next, 3 - job->padding[0], count, panels);
    Ahead y = pixels_ahead(job->y, job->output, outputs, at, 0, count, panels);
    for (i64 point = 0; point < POINTS; point++) {
      for (i64 output = 0; output < outputs; output += PANEL) {
        fetch_ahead(&x);
        fetch_ahead(&y);
        multiply_panel(&tile, space.x.start + point * space.x.point, space.x.patch,
                       job->filters + filter_offset(inputs, outputs, point, 0, output), outputs - output,
                       space.y.start + point * space.y.point + output, space.y.patch, count);
      }
    }
    restore_outputs(job, &space, at, count);
    Status status = job->has_epilogue ? run_epilogue(job, at, count) : OK;
    if (status != OK) return status;
  }
  return OK;
}

FN i64 cost_of(const Winograd *job) { return count_patches(job) * job->inputs * job->outputs; }

EXPORT Status convolve(const Winograd *job) {
  return tt_parallel(convolve_patches, job, count_patches(job), cost_of(job));
}

/* Here y is the output's gradient, and the patches are the depth of the products. No part may be empty. */
static Status sum_parts(const void *block, i64 begin, i64 end) {
  enum { BATCH = 48 };
  const Winograd *job = block;
  const i64 inputs = job->inputs, outputs = job->outputs, patches = count_patches(job);
  const i64 panels = POINTS * ceil_div(outputs, PANEL);
  Workspace space;
  if (!make_workspace(job, BATCH, &space)) return NO_MEMORY;
  for (i64 patch = 0; patch < BATCH; patch++) space.depths[patch] = patch * space.x.patch;
  Tile tile = {.a_depths = space.depths, .b_step = space.y.patch, .b_ahead = PANEL};

  for (i64 part = begin; part < end; part++) {
    T *sums = job->filters + part * filter_offset(inputs, outputs, POINTS, 0, 0);
    const i64 first = patches * part / job->parts, last = patches * (part + 1) / job->parts;
    for (i64 patch = first; patch < last; patch += BATCH) {
      tile.depth = least(BATCH, last - patch);
      tile.adds = patch > first;
      transform_inputs(job, &space, place_of(job, patch), tile.depth);
      transform_output_gradients(job, &space, place_of(job, patch), tile.depth);
      const Place next = place_of(job, patch + BATCH);
      Ahead x = pixels_ahead(job->x, job->image, inputs, next, 3 - job->padding[0], BATCH, panels);
      Ahead y = pixels_ahead(job->y, job->output, outputs, next, 1, BATCH, panels);
      for (i64 point = 0; point < POINTS; point++) {
        for (i64 output = 0; output < outputs; output += PANEL) {
          fetch_ahead(&x);
          fetch_ahead(&y);
          multiply_panel(&tile, space.x.start + point * space.x.point, 1,
                         space.y.start + point * space.y.point + output, outputs - output,
                         sums + filter_offset(inputs, outputs, point, 0, output), PANEL, inputs);
        }
      }
    }
  }
  return OK;
}

EXPORT Status filter_gradient(const Winograd *job) { return tt_parallel(sum_parts, job, job->parts, cost_of(job)); }
