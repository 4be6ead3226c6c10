#include "types.h"

/* `Window` in fused.py. Each pair is (height, width). */
typedef struct {
  i64 image[2], output[2], size[2], stride[2], padding[2], dilation[2];
} Window;

/* The number of the pixel under element (i, j) of the window at (row, column), or -1 if that is padding. */
FN i64 pixel(const Window *window, i64 image, i64 row, i64 column, i64 i, i64 j) {
  const i64 down = row * window->stride[0] + i * window->dilation[0] - window->padding[0];
  const i64 right = column * window->stride[1] + j * window->dilation[1] - window->padding[1];
  if (down < 0 || down >= window->image[0] || right < 0 || right >= window->image[1]) return -1;
  return (image * window->image[0] + down) * window->image[1] + right;
}
