"""The optimizers, with PyTorch's arguments and defaults. `Optimizer` lists the keywords that they share."""

from typing import Literal, Unpack

from typedtensor._ops import _checks
from typedtensor.optim._groups import Parameters
from typedtensor.optim._matrix_rules import AdafactorRule, MuonRule
from typedtensor.optim._optimizer import Optimizer, Options
from typedtensor.optim._rules import AdagradRule, AdamRule, RMSpropRule, SGDRule
from typedtensor.optim._settings import count, fraction, non_negative, positive, switch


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


class Adagrad(Optimizer):
    """w -= lr * grad / (sqrt(s) + eps), where s is the sum of all squared gradients so far.

    >>> w = nn.parameter(tt.tensor([1.0]))
    >>> optim.Adagrad([w], lr=0.25).backward_step((3 * w).sum())
    >>> round(w.item(), 4)
    0.75
    """

    __slots__ = ()

    def __init__(
        self,
        parameters: Parameters,
        lr: float = 0.01,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        **options: Unpack[Options],
    ) -> None:
        initial = non_negative("initial_accumulator_value", initial_accumulator_value)
        rule = AdagradRule(non_negative("lr_decay", lr_decay), initial, non_negative("eps", eps))
        super().__init__(parameters, rule, lr, weight_decay, **options)


class Adafactor(Optimizer):
    """Like RMSprop, but a matrix remembers only one mean square for each row and for each column.

    A step is the share min(lr, 1 / sqrt(steps)) of the parameter's root mean square, or of `eps[1]` if that is more.

    >>> w = nn.parameter(tt.full((2, 2), 2.0))
    >>> optim.Adafactor([w], lr=0.25).backward_step(w.sum())
    >>> w.tolist()
    [[1.5, 1.5], [1.5, 1.5]]
    """

    __slots__ = ()

    def __init__(
        self,
        parameters: Parameters,
        lr: float = 0.01,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        **options: Unpack[Options],
    ) -> None:
        if not isinstance(eps, tuple | list) or len(eps) != 2:
            raise TypeError(f"eps must be a pair, not {eps!r}")
        decay = -non_negative("minus beta2_decay", -_checks.number("beta2_decay", beta2_decay))
        eps1 = None if eps[0] is None else non_negative("eps[0]", eps[0])
        options.setdefault("decoupled_weight_decay", True)
        rule = AdafactorRule(decay, eps1, non_negative("eps[1]", eps[1]), positive("d", d))
        super().__init__(parameters, rule, lr, weight_decay, **options)


class Muon(Optimizer):
    """Momentum, made nearly orthogonal, for hidden layers' matrices and filters. Train the rest with `AdamW`.

    With `adjust_lr_fn="match_rms_adamw"`, a rate and a decay that suit `AdamW` suit it too.

    >>> w = nn.parameter(tt.eye(2))
    >>> optim.Muon([w], lr=0.5, weight_decay=0).backward_step(w[0, 0] + 50 * w[1, 1])
    >>> [0.3 < 1 - w[i, i].item() < 0.6 for i in range(2)]  # both move about as far
    [True, True]
    """

    __slots__ = ()

    def __init__(
        self,
        parameters: Parameters,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: Literal["original", "match_rms_adamw"] | None = None,
        **options: Unpack[Options],
    ) -> None:
        if not isinstance(ns_coefficients, tuple | list) or len(ns_coefficients) != 3:
            raise TypeError(f"ns_coefficients must be three numbers, not {ns_coefficients!r}")
        if not isinstance(adjust_lr_fn, str | None) or adjust_lr_fn not in (None, "original", "match_rms_adamw"):
            raise ValueError(f'adjust_lr_fn is "original" or "match_rms_adamw", not {adjust_lr_fn!r}')
        rule = MuonRule(
            fraction("momentum", momentum),
            switch("nesterov", nesterov),
            tuple(float(_checks.number("ns_coefficients", each)) for each in ns_coefficients),
            positive("eps", eps),
            count("ns_steps", ns_steps),
            adjust_lr_fn == "match_rms_adamw",
        )
        options.setdefault("decoupled_weight_decay", True)
        super().__init__(parameters, rule, lr, weight_decay, **options)
