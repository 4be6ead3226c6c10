"""Shapes in types. Run `mypy examples/02_shapes.py`, then break a line as its comment says and run that again."""

from typing import NewType, TypeVar

import typedtensor as tt
from typedtensor import Bs, Mul, Shape, Tensor

T = TypeVar("T", bound=int)
S = TypeVar("S", bound=int)
D = TypeVar("D", bound=int)


def similarity(queries: Tensor[Shape[T, D]], keys: Tensor[Shape[S, D]]) -> Tensor[Shape[T, S]]:
    """T, S and D stand for any sizes, so mypy checks the body once for all of them."""
    return (queries @ keys.T).softmax(-1)  # try it without the .T


def merge_last_two(x: Tensor[Shape[*Bs, T, D]]) -> Tensor[Shape[*Bs, Mul[T, D]]]:
    """*Bs stands for any leading dims, and dims can be computed with."""
    return x.flatten(-2)  # try flatten(-1)


# mypy works out literal shapes by itself.
weights = similarity(tt.randn((2, 8)), tt.randn((5, 8)))  # try keys of (5, 7)
print(weights.shape, merge_last_two(weights).shape)

# A size that only the run time knows can have a name, and then it cannot be mistaken for another.
Words = NewType("Words", int)
sentence = ["shapes", "are", "part", "of", "the", "type"]
vectors = tt.randn((Words(len(sentence)), 8))
print(similarity(vectors, vectors).shape)
