"""Optimizers whose step for an element depends on the rest of its matrix."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from typedtensor._dtypes import float64
from typedtensor._kernels.buffer import Dims
from typedtensor._kernels.expr import Expr, minimum
from typedtensor._tensor import AnyTensor
from typedtensor.optim._rules import Count, Rule


class MatrixRule(Rule):
    """It finds its direction with tensor ops. The update then takes that as it would a gradient with no momentum."""

    @property
    def state(self) -> tuple[str, ...]:
        return ()

    def direction(self, grad: Expr, state: dict[str, Expr], factors: Sequence[Expr]) -> Expr:
        return grad

    @abstractmethod
    def shapes(self, parameter: Dims) -> dict[str, Dims]:
        """Those of what is remembered for a parameter. All of it starts at 0."""

    @abstractmethod
    def transform(self, grad: AnyTensor, weight: AnyTensor, state: dict[str, AnyTensor]) -> AnyTensor:
        """The direction. It also puts the new values in `state`."""


def _root_mean_square(x: AnyTensor) -> AnyTensor:
    return x.norm() / math.sqrt(max(x.size, 1))


@dataclass(frozen=True)
class AdafactorRule(MatrixRule):
    beta2_decay: float
    eps1: float | None
    eps2: float
    d: float

    def factors(self, step: Count) -> tuple[Count, ...]:
        return (step**-0.5,)

    def _rate(self, lr: Expr, factors: Sequence[Expr]) -> Expr:
        return minimum(lr, factors[0])

    def shapes(self, parameter: Dims) -> dict[str, Dims]:
        if len(parameter) < 2:
            return {"count": (), "variance": parameter}
        return {"count": (), "row_var": (*parameter[:-1], 1), "col_var": (*parameter[:-2], 1, parameter[-1])}

    def transform(self, grad: AnyTensor, weight: AnyTensor, state: dict[str, AnyTensor]) -> AnyTensor:
        eps = self.eps1 if self.eps1 is not None else 2.0 ** (-52 if grad.dtype is float64 else -23)
        state["count"] += 1
        share, square = state["count"] ** self.beta2_decay, grad.square()

        def averaged(name: str, new: AnyTensor) -> AnyTensor:
            state[name] += share * (new - state[name])
            return state[name]

        if grad.ndim < 2:
            variance = averaged("variance", square)
        else:
            rows, columns = averaged("row_var", square.mean(-1, True)), averaged("col_var", square.mean(-2, True))
            variance = rows / rows.mean(-2, True).clip(eps) * columns
        update = grad * variance.clip(eps * eps).rsqrt()
        return update * (_root_mean_square(weight).clip(self.eps2) / (_root_mean_square(update) / self.d).clip(1.0))


@dataclass(frozen=True)
class MuonRule(MatrixRule):
    momentum: float
    nesterov: bool
    coefficients: tuple[float, ...]
    eps: float
    steps: int
    matches_adamw: bool

    def shapes(self, parameter: Dims) -> dict[str, Dims]:
        if len(parameter) < 2:
            raise ValueError(f"Muon: it trains matrices and filters, not {parameter}. Give the rest to an AdamW.")
        return {"momentum_buffer": parameter}

    def transform(self, grad: AnyTensor, weight: AnyTensor, state: dict[str, AnyTensor]) -> AnyTensor:
        average = state["momentum_buffer"] = self.momentum * state["momentum_buffer"] + (1 - self.momentum) * grad
        matrix = (self.momentum * average + (1 - self.momentum) * grad if self.nesterov else average).flatten(1)
        rows, columns = matrix.shape
        gain = 0.2 * math.sqrt(max(rows, columns)) if self.matches_adamw else math.sqrt(max(1, rows / max(columns, 1)))
        flat = self._orthogonal(matrix) if rows <= columns else self._orthogonal(matrix.T).T
        return (flat * gain).reshape(grad.shape)

    def _orthogonal(self, x: AnyTensor) -> AnyTensor:
        """Newton-Schulz steps, which take each singular value of a wide matrix to about 1."""
        a, b, c = self.coefficients
        x = x / x.norm().clip(self.eps)
        for _ in range(self.steps):
            gram = x @ x.T
            x = a * x + (b * gram + c * (gram @ gram)) @ x
        return x
