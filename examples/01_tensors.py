"""Making tensors and computing with them. The names are NumPy's."""

import numpy as np

import typedtensor as tt

# Python floats give float32, and Python ints int64.
prices = tt.tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
counts = tt.tensor([10, 0, 1])
print(prices)

# Two tensors never change dtype to meet each other, so the conversion is written out.
totals = (prices * counts.astype(tt.float32)).sum(axis=1)
print("totals:", totals.tolist())

# Tensors are immutable. Where NumPy would assign to a slice, make a new tensor.
capped = tt.where(prices > 4, 4.0, prices)
print("capped:", capped[1].tolist())

# One seed gives the same draws on every device.
tt.manual_seed(0)
print("three draws:", tt.rand((3,)).tolist())

# Arrays come in with their own dtype, and go out without a copy.
table = tt.tensor(np.linspace(0, 1, 5)).expect_shape(5)
print(table.dtype, table.square().numpy())
