from __future__ import annotations

from typedtensor._ops import _checks
from typedtensor._ops.dropout import probability
from typedtensor._tensor import Tensor
from typedtensor._types import DT, Bs, Dev, Shape, Tp
from typedtensor.nn._module import Module


class Dropout(Module):
    """`x.dropout(p)` in training, which is when x is traced, and else x itself.

    >>> layer, x = nn.Dropout(1.0), tt.ones((2,))
    >>> layer(x).tolist(), layer(x.trace()).tolist()
    ([1.0, 1.0], [0.0, 0.0])
    """

    def __init__(self, p: float = 0.5) -> None:
        self.p = probability("Dropout", p)

    def __call__(self, x: Tensor[Shape[*Bs], DT, Dev, Tp]) -> Tensor[Shape[*Bs], DT, Dev, Tp]:
        return x.dropout(self.p) if self.trains_on(_checks.tensor("Dropout", x)) else x

    def _settings(self) -> str:
        return str(self.p)
