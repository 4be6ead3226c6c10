"""One home per op: its signature, its doctest, and the primitives that it is made of. `Tensor` binds them."""
