"""The optimizers, with PyTorch's arguments and defaults. `Optimizer` lists the keywords that they share."""

from typing import Unpack

from typedtensor.optim._groups import Parameters
from typedtensor.optim._optimizer import Optimizer, Options
from typedtensor.optim._rules import AdamRule, RMSpropRule, SGDRule
from typedtensor.optim._settings import fraction, non_negative, switch


class SGD(Optimizer):
    """Gradient descent: v = momentum * v + (1 - dampening) * grad, and w -= lr * v.

    With `nesterov` the step is along grad + momentum * v.

    >>> w = nn.parameter(tt.tensor([1.0]))
    >>> optimizer = optim.SGD([w], lr=0.25, momentum=0.5)
    >>> for _ in range(2):
    ...     optimizer.backward_step(w.sum())
    >>> w.tolist()
    [0.375]
    """

    __slots__ = ()

    def __init__(
        self,
        parameters: Parameters,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        **options: Unpack[Options],
    ) -> None:
        rule = SGDRule(
            non_negative("momentum", momentum), non_negative("dampening", dampening), switch("nesterov", nesterov)
        )
        if nesterov and (not momentum or dampening):
            raise ValueError("SGD: nesterov needs a momentum above 0 and no dampening")
        super().__init__(parameters, rule, lr, weight_decay, **options)


class Adam(Optimizer):
    """w -= lr * m / (sqrt(v) + eps), where m and v are unbiased running means of grad and of its square.

    With `amsgrad`, v is the largest that it has ever been.

    >>> w = nn.parameter(tt.tensor([1.0, -1.0]))
    >>> optim.Adam([w], lr=0.25).backward_step((w * w).sum())
    >>> [round(value, 4) for value in w.tolist()]
    [0.75, -0.75]
    """

    __slots__ = ()

    def __init__(
        self,
        parameters: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        **options: Unpack[Options],
    ) -> None:
        if not isinstance(betas, tuple | list) or len(betas) != 2:
            raise TypeError(f"betas must be a pair of numbers, not {betas!r}")
        beta1, beta2 = (fraction("each of the betas", beta) for beta in betas)
        rule = AdamRule(beta1, beta2, non_negative("eps", eps), switch("amsgrad", amsgrad))
        super().__init__(parameters, rule, lr, weight_decay, **options)


class AdamW(Adam):
    """Adam with decoupled weight decay: each step first multiplies the weight by 1 - lr * weight_decay.

    >>> w = nn.parameter(tt.tensor([1.0]))
    >>> optim.AdamW([w], lr=0.5, weight_decay=0.5).backward_step((w * 0).sum())
    >>> w.tolist()
    [0.75]
    """

    __slots__ = ()

    def __init__(
        self,
        parameters: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        **options: Unpack[Options],
    ) -> None:
        options.setdefault("decoupled_weight_decay", True)
        super().__init__(parameters, lr, betas, eps, weight_decay, amsgrad, **options)


class RMSprop(Optimizer):
    """w -= lr * grad / (sqrt(v) + eps), where v is a running mean of the squared gradient.

    With `centered`, v is the gradient's running variance.

    >>> w = nn.parameter(tt.tensor([1.0]))
    >>> optim.RMSprop([w], lr=0.125, alpha=0.75).backward_step(w.sum())
    >>> round(w.item(), 4)
    0.75
    """

    __slots__ = ()

    def __init__(
        self,
        parameters: Parameters,
        lr: float = 0.01,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        **options: Unpack[Options],
    ) -> None:
        rule = RMSpropRule(
            fraction("alpha", alpha),
            non_negative("eps", eps),
            non_negative("momentum", momentum),
            switch("centered", centered),
        )
        super().__init__(parameters, rule, lr, weight_decay, **options)
