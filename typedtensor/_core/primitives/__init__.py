"""The table of primitives. Every op is a plain function of these.

| module | primitives |
| --- | --- |
| `elementwise` | `MAP`, `GENERATE` |
| `layout` | `RESHAPE`, `PERMUTE`, `BROADCAST`, `SLICE`, `PLACE` |
| `reduce` | `REDUCE`, `SCAN`, `LOCATE`, `SORT` |
| `totals` | `TOTAL` |
| `indexing` | `GATHER`, `SCATTER`, `PUT` |
| `products` | `MATMUL`, `LINEAR` |
| `windows` | `CONV` and its two transposes, `MAX_POOL`, `AVG_POOL` |
| `quantized` | `INT8_LINEAR` |
| `softmax`, `norm`, `attention` | `SOFTMAX`, `CROSS_ENTROPY`, `NORM`, `ATTENTION` |
| `resample`, `trellis` | `RESAMPLE`, `TRELLIS` |
| `fourier`, `linalg` | `FOURIER`, `LAPACK` |
| `effects` | `TRANSFER`, `WRITE` |

`run` is what their rules compute with, and `matrices` gives it operators for those of `linalg`.
"""
