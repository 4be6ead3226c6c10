"""Names that the cases share."""

from typing import TypeVar

B = TypeVar("B", bound=int)
C = TypeVar("C", bound=int)
D = TypeVar("D", bound=int)
H = TypeVar("H", bound=int)
N = TypeVar("N", bound=int)
S = TypeVar("S", bound=int)
T = TypeVar("T", bound=int)
V = TypeVar("V", bound=int)
W = TypeVar("W", bound=int)
In = TypeVar("In", bound=int)
Out = TypeVar("Out", bound=int)
