"""One home per op: its signature, its doctest, and what it puts on the tape. `Tensor` binds them as methods."""

# Tensor's body needs the ops and the ops make tensors. That cycle resolves only when entered at Tensor.
import typedtensor._tensor  # noqa: F401
