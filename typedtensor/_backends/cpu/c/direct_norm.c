/* Batch, group and instance norm of T, for packed images [sample][pixel][channel] or [sample][channel][pixel].
 *
 * Each way is one pass for two sums of each channel, a little arithmetic on those, and one pass that is affine in each
 * channel. The sums are taken over fixed parts of the pixels, so they do not depend on the number of threads.
 */
#include "runtime.h"
#include "sums.h"

typedef struct {
  const T *x, *grad;      /* only backward has a grad */
  const T *weight, *bias; /* or NULL */
  T *out;                 /* y or dx. Backward may have none */
  T *mean, *variance;
  T *dweight, *dbias; /* or NULL */
  f64 *sums;          /* room for [sample][part][2][channel] */
  T *lines;           /* room for [owner][LINES][width] */
  i64 samples, channels, pixels, channels_last;
  i64 over_batch, group; /* whether all samples share their statistics, and how many neighbouring channels do */
  i64 part, width;       /* the pixels in a part, and the elements of a few pixels, which fill whole vectors */
  f64 eps;
} Norm;

/* out = (x - CENTRE) * SLOPE + SHIFT + grad * GAIN, with each line repeated to `width`. */
enum { CENTRE, SLOPE, SHIFT, GAIN, LINES };

FN i64 parts_of(const Norm *job) { return ceil_div(job->pixels, job->part); }
FN i64 owner_of(const Norm *job, i64 sample) { return job->over_batch ? 0 : sample; }
FN i64 length_of(const Norm *job, i64 part) { return least(job->part, job->pixels - part * job->part); }

/* Forward, each part gives its mean and its squared deviations, measured from its first pixel so that a large mean
 * swamps nothing. Backward, it gives the sums of grad and of grad * (x - mean). */
FN void keep_sums(const Norm *job, f64 *to, f64 first, f64 second, T centre, i64 count) {
  to[0] = job->grad ? first : centre + first / count;
  to[job->channels] = job->grad ? second : second - first * first / count;
}

static Status sum_pixels(const void *block, i64 begin, i64 end) {
  const Norm *job = block;
  const i64 channels = job->channels, width = job->width, parts = parts_of(job);
  T *restrict centres = tt_scratch(FOR_KERNEL, 3 * width * sizeof(T));
  if (!centres) return NO_MEMORY;
  T *restrict firsts = centres + width, *restrict seconds = firsts + width;
  for (i64 task = begin; task < end; task++) {
    const i64 sample = task / parts, count = length_of(job, task % parts), size = count * channels;
    const i64 start = (sample * job->pixels + task % parts * job->part) * channels;
    const T *centre = job->grad ? job->lines + owner_of(job, sample) * LINES * width : job->x + start;
    for (i64 i = 0; i < width; i += channels) __builtin_memcpy(centres + i, centre, channels * sizeof(T));
    __builtin_memset(firsts, 0, 2 * width * sizeof(T));
    for (i64 at = 0; at < size; at += width) {
      const i64 length = least(width, size - at);
      const T *x = job->x + start + at, *grad = job->grad ? job->grad + start + at : NULL;
      if (grad) INDEPENDENT for (i64 i = 0; i < length; i++) firsts[i] += grad[i], seconds[i] += grad[i] * (x[i] - centres[i]);
      else INDEPENDENT for (i64 i = 0; i < length; i++) {
        const T deviation = x[i] - centres[i];
        firsts[i] += deviation, seconds[i] += deviation * deviation;
      }
    }
    for (i64 i = channels; i < width; i += channels)
      INDEPENDENT for (i64 c = 0; c < channels; c++) firsts[c] += firsts[i + c], seconds[c] += seconds[i + c];
    f64 *sums = job->sums + 2 * task * channels;
    INDEPENDENT for (i64 c = 0; c < channels; c++) keep_sums(job, sums + c, firsts[c], seconds[c], centres[c], count);
  }
  return OK;
}

/* With channels first, a plane is one part. */
static Status sum_planes(const void *block, i64 begin, i64 end) {
  const Norm *job = block;
  const i64 count = job->pixels;
  for (i64 plane = begin; plane < end; plane++) {
    const i64 sample = plane / job->channels, c = plane % job->channels;
    const T *x = job->x + plane * count;
    f64 *sums = job->sums + 2 * sample * job->channels + c;
    if (job->grad) {
      const T *grad = job->grad + plane * count, mean = job->lines[owner_of(job, sample) * LINES * job->width + c];
      keep_sums(job, sums, row_sum(grad, count), sum_shifted_products(x, grad, mean, count), 0, count);
    } else {
      const T mean = x[0] + sum_shifted(x, x, x[0], count) / count;
      keep_sums(job, sums, 0, sum_shifted_squares(x, x, mean, count), mean, count);
    }
  }
  return OK;
}

FN void apply(const Norm *job, i64 start, i64 length, const T *lines, const i64 step) {
  const T *x = job->x + start, *centre = lines, *slope = lines + SLOPE * job->width;
  const T *shift = lines + SHIFT * job->width, *gain = lines + GAIN * job->width;
  T *out = job->out + start;
  if (job->grad) {
    const T *grad = job->grad + start;
    INDEPENDENT for (i64 i = 0; i < length; i++)
      out[i] = (x[i] - centre[i * step]) * slope[i * step] + shift[i * step] + grad[i] * gain[i * step];
  } else {
    INDEPENDENT for (i64 i = 0; i < length; i++) out[i] = (x[i] - centre[i * step]) * slope[i * step] + shift[i * step];
  }
}

static Status apply_to_pixels(const void *block, i64 begin, i64 end) {
  const Norm *job = block;
  const i64 parts = parts_of(job), width = job->width;
  for (i64 task = end - 1; task >= begin; task--) { /* what was summed last is still in the cache */
    const i64 sample = task / parts, size = length_of(job, task % parts) * job->channels;
    const i64 start = (sample * job->pixels + task % parts * job->part) * job->channels;
    const T *lines = job->lines + owner_of(job, sample) * LINES * width;
    for (i64 at = 0; at < size; at += width) apply(job, start + at, least(width, size - at), lines, 1);
  }
  return OK;
}

static Status apply_to_planes(const void *block, i64 begin, i64 end) {
  const Norm *job = block;
  for (i64 plane = begin; plane < end; plane++) {
    const T *lines = job->lines + owner_of(job, plane / job->channels) * LINES * job->width;
    apply(job, plane * job->pixels, job->pixels, lines + plane % job->channels, 0);
  }
  return OK;
}

static Status each_part(const Norm *job, Task *pixels, Task *planes) {
  const i64 cost = job->samples * job->channels * job->pixels / 2;
  if (job->channels_last) return tt_parallel(pixels, job, job->samples * parts_of(job), cost);
  return tt_parallel(planes, job, job->samples * job->channels, cost);
}

/* Gives each channel of a group the group's total. */
static void pool(const Norm *job, f64 *totals) {
  for (f64 *group = totals; job->group > 1 && group < totals + job->channels; group += job->group) {
    for (i64 c = 1; c < job->group; c++) group[0] += group[c];
    for (i64 c = 1; c < job->group; c++) group[c] = group[0];
  }
}

static void repeat_lines(const Norm *job, T *lines) {
  for (T *line = lines; line < lines + LINES * job->width; line += job->width)
    for (i64 i = job->channels; i < job->width; i += job->channels) __builtin_memcpy(line + i, line, job->channels * sizeof(T));
}

FN f64 inverse_deviation(const Norm *job, i64 owner, i64 c) {
  return 1 / __builtin_sqrt(job->variance[(owner * job->channels + c) / job->group] + (T)job->eps);
}

FN i64 owners_of(const Norm *job) { return job->over_batch ? 1 : job->samples; }

EXPORT Status direct_norm(const Norm *job) {
  const i64 channels = job->channels, width = job->width, parts = parts_of(job);
  const i64 each = job->samples / owners_of(job) * parts;
  const f64 count = job->samples / owners_of(job) * job->pixels * job->group;
  if (each_part(job, sum_pixels, sum_planes) != OK) return NO_MEMORY;
  f64 *restrict means = tt_scratch(FOR_KERNEL, 2 * channels * sizeof(f64)), *restrict squares = means + channels;
  if (!means) return NO_MEMORY;

  for (i64 owner = 0; owner < owners_of(job); owner++) {
    const f64 *sums = job->sums + 2 * owner * each * channels;
    __builtin_memset(means, 0, 2 * channels * sizeof(f64));
    for (i64 part = 0; part < each; part++) {
      const f64 pixels = length_of(job, part % parts);
      for (i64 c = 0; c < channels; c++) means[c] += pixels * sums[2 * part * channels + c];
    }
    pool(job, means);
    for (i64 c = 0; c < channels; c++) means[c] /= count;
    for (i64 part = 0; part < each; part++) {
      const f64 pixels = length_of(job, part % parts), *own = sums + 2 * part * channels;
      for (i64 c = 0; c < channels; c++) squares[c] += own[channels + c] + pixels * (own[c] - means[c]) * (own[c] - means[c]);
    }
    pool(job, squares);
    T *lines = job->lines + owner * LINES * width;
    for (i64 c = 0; c < channels; c++) {
      lines[c] = job->mean[(owner * channels + c) / job->group] = means[c];
      job->variance[(owner * channels + c) / job->group] = squares[c] < 0 ? 0 : squares[c] / count;
      lines[SLOPE * width + c] = inverse_deviation(job, owner, c) * (job->weight ? job->weight[c] : 1);
      lines[SHIFT * width + c] = job->bias ? job->bias[c] : 0;
      lines[GAIN * width + c] = 0;
    }
    repeat_lines(job, lines);
  }
  return each_part(job, apply_to_pixels, apply_to_planes);
}

EXPORT Status direct_norm_backward(const Norm *job) {
  const i64 channels = job->channels, width = job->width, each = job->samples / owners_of(job) * parts_of(job);
  const f64 count = job->samples / owners_of(job) * job->pixels * job->group;
  for (i64 i = 0; i < owners_of(job) * channels; i++)
    job->lines[i / channels * LINES * width + i % channels] = job->mean[i / job->group];
  if (each_part(job, sum_pixels, sum_planes) != OK) return NO_MEMORY;
  f64 *totals = tt_scratch(FOR_KERNEL, 4 * channels * sizeof(f64));
  if (!totals) return NO_MEMORY;
  f64 *products = totals + channels, *dweight = products + channels, *dbias = dweight + channels;
  __builtin_memset(dweight, 0, 2 * channels * sizeof(f64));

  for (i64 owner = 0; owner < owners_of(job); owner++) {
    __builtin_memset(totals, 0, 2 * channels * sizeof(f64));
    for (i64 part = owner * each; part < (owner + 1) * each; part++)
      INDEPENDENT for (i64 i = 0; i < 2 * channels; i++) totals[i] += job->sums[2 * part * channels + i];
    for (i64 c = 0; c < channels; c++) {
      dweight[c] += products[c] * inverse_deviation(job, owner, c), dbias[c] += totals[c];
      if (job->weight) totals[c] *= job->weight[c], products[c] *= job->weight[c];
    }
    pool(job, totals), pool(job, products);
    T *lines = job->lines + owner * LINES * width;
    for (i64 c = 0; c < channels; c++) {
      const f64 scale = inverse_deviation(job, owner, c);
      lines[SLOPE * width + c] = -products[c] / count * scale * scale * scale;
      lines[SHIFT * width + c] = -totals[c] / count * scale;
      lines[GAIN * width + c] = scale * (job->weight ? job->weight[c] : 1);
    }
    repeat_lines(job, lines);
  }
  for (i64 c = 0; job->dweight && c < channels; c++) job->dweight[c] = dweight[c], job->dbias[c] = dbias[c];
  return job->out ? each_part(job, apply_to_pixels, apply_to_planes) : OK;
}
