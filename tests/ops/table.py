"""Every op as a row: how we write it, how PyTorch does, and its inputs. A new op is a new row.

Each row is compared with PyTorch, has its derivatives and vmap checked, and runs on every device. PyTorch's side
is a function of the torch module and the inputs, so that this file loads without it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

import typedtensor as tt

INF = float("inf")


def normal(*shape):
    return lambda rng: rng.standard_normal(shape)


def positive(*shape):
    return lambda rng: rng.uniform(0.5, 2, shape)


def distinct(*shape):
    """Values that stay apart in every dtype, for the ops that choose among them."""
    return lambda rng: (rng.permutation(int(np.prod(shape))).reshape(shape) - np.prod(shape) // 2 + 0.5) / 8


def integers(low, high, *shape):
    return lambda rng: rng.integers(low, high, shape)


def flags(*shape):
    return lambda rng: rng.random(shape) < 0.5


def fixed(values):
    return lambda rng: np.array(values)


@dataclass(frozen=True)
class Row:
    name: str
    ours: Callable
    theirs: Callable
    makers: tuple
    differentiable: bool = True  # False where a NaN or an infinity defeats central differences
    reads_values: bool = False  # its shape depends on them, so it cannot be mapped or compiled
    calls_library: bool = False  # LAPACK or an FFT, which OpenCL lacks

    def inputs(self, dtype, device):
        rng = np.random.default_rng(0)
        arrays = [np.asarray(make(rng)) for make in self.makers]
        inputs = [tt.tensor(a, dtype=dtype if a.dtype.kind == "f" else None, device=device) for a in arrays]
        if self.calls_library and isinstance(device, tt.OpenCL):
            with pytest.raises(tt.DeviceError, match="has no LAPACK or FFT library") as refusal:
                self.ours(*inputs)
            pytest.skip(str(refusal.value).partition(",")[0])
        return inputs


ROWS = []


def row(name, ours, theirs, *makers, **options):
    """`theirs` is None where the same code runs in PyTorch."""
    ROWS.append(Row(name, ours, theirs or (lambda torch, *inputs: ours(*inputs)), makers, **options))


def functional(name, *args, **keywords):
    return lambda torch, *inputs: getattr(torch.nn.functional, name)(*inputs, *args, **keywords)


def method(name, *args, **keywords):
    return lambda x, *rest: getattr(x, name)(*rest, *args, **keywords)


X, SPECIAL = normal(3, 5), fixed([1.5, INF, -INF, float("nan")])

for name in ["abs", "sign", "square", "exp", "expm1", "sin", "cos", "tanh", "erf", "sigmoid", "relu"]:
    row(name, method(name), None, X)
for name in ["floor", "ceil", "round"]:
    row(name, method(name), None, lambda rng: rng.integers(-9, 9, 8) + rng.choice([0.25, 0.75], 8))
for name in ["sqrt", "rsqrt", "reciprocal", "log", "log1p"]:
    row(name, method(name), None, positive(3, 5))
for name in ["softplus", "silu", "gelu", "elu", "leaky_relu"]:
    row(name, method(name), functional(name), X)
for name in ["isnan", "isinf", "isfinite"]:
    row(name, method(name), None, SPECIAL, differentiable=False)
row("gelu-tanh", method("gelu", "tanh"), functional("gelu", approximate="tanh"), X)
row("elu-alpha", method("elu", 0.3), functional("elu", 0.3), X)
row("prelu", method("prelu"), functional("prelu"), X, normal(5))
row("clip", method("clip", -0.5, 0.75), None, X)
row("clip-high", lambda x: x.clip(high=0.5), lambda torch, x: x.clip(max=0.5), X)
row("nan_to_num", method("nan_to_num", 1.0, 2.0, -3.0), None, SPECIAL, differentiable=False)


def within(low, high):
    return lambda rng: rng.uniform(low, high, (3, 5))


def function(name, *args, **keywords):
    """Both sides of a row, for a function that has one name in both."""
    return (
        lambda *xs: getattr(tt, name)(*xs, *args, **keywords),
        lambda torch, *xs: getattr(torch, name)(*xs, *args, **keywords),
    )


for name in ["exp2", "atan", "sinh", "cosh", "asinh", "erfc"]:
    row(name, method(name), None, X)
for name in ["log2", "log10", "lgamma"]:
    row(name, method(name), None, positive(3, 5))
for name in ["tan", "asin", "acos", "atanh", "erfinv"]:
    row(name, method(name), None, within(-0.8, 0.8))
# Near 0, PyTorch's derivative has only nine digits.
row(
    "digamma", method("digamma"), lambda torch, x: (x + 30).digamma() - sum(1 / (x + n) for n in range(30)), positive(7)
)
row("lgamma-far", method("lgamma"), None, fixed([-3.375, -0.625, -0.375, 7.25, 12.5]))
row("acosh", method("acosh"), None, within(1.5, 4))
row("logit", lambda x: (x.logit(), x.logit(0.3)), None, within(0.2, 0.8))
row("log_sigmoid", method("log_sigmoid"), functional("logsigmoid"), X)
row("trunc", method("trunc"), None, fixed([-2.75, -0.25, 0.25, 1.75]))
row("round-decimals", lambda x: (x.round(decimals=1), x.round(decimals=-1)), None, fixed([-16.125, 0.375, 3.0625]))
for name in ["atan2", "hypot", "logaddexp"]:
    row(name, *function(name), X, fixed([1.5, -2, 0.75, -1, 3]))
row("xlogy", *function("xlogy"), X, positive(5))
row("fmod", *function("fmod"), distinct(7), fixed([[-0.25], [0.375]]))
row("fmod-whole", *function("fmod"), integers(-9, 9, 7), fixed([[-2], [3]]))
row("lerp", *function("lerp"), X, normal(5), fixed([[0.25], [0.75], [-1]]))
row("lerp-number", *function("lerp", 0.7), X, normal(5))
row("isclose", *function("isclose", 0.5, 0.25), X, normal(5))
row("clip-tensors", method("clip"), None, distinct(3, 5), fixed([[-0.5], [0], [0.5]]), fixed([0.25, 1, 0.75, 2, -0.25]))
row("masked_fill-tensor", method("masked_fill"), None, X, flags(5), normal())
row(
    "bits",
    lambda a, b: (a & b, a | b, a ^ b, ~a, a << b, a >> b, 5 & a, 1 << b),
    None,
    integers(-99, 99, 3, 5),
    integers(0, 9, 5),
)

row("neg", lambda x: -x + abs(x), None, X)
row("add", lambda a, b: a + b, None, normal(3, 1, 5), normal(4, 1))
row("sub", lambda a, b: a - b, None, normal(3, 5), normal(5))
row("mul", lambda a, b: a * b, None, normal(3, 5), normal())
row("truediv", lambda a, b: a / b, None, normal(3, 1), positive(3, 5))
row(
    "floordiv",
    lambda a, b: a // b,
    lambda torch, a, b: torch.div(a, b, rounding_mode="floor"),
    distinct(7),
    fixed(-0.75),
)
row("mod", lambda a, b: a % b, None, distinct(7), fixed([-0.25]))
row("pow", lambda a, b: a**b, None, positive(3, 5), normal(5))
for power in [0, 1, 2, 3, 0.5, -0.5, -1, 1.7]:
    row(f"pow-{power}", lambda x, power=power: x**power, None, positive(5))
row("scalars", lambda x: (x + 1, 2 + x, x - 1, 2 - x, x * 3, 3 * x, x / 4, 4 / x, 2**x), None, positive(5))
row("scalars-whole", lambda x: (x // 4, 7 // x, x % 4, 7 % x, x**2, -x, 3 - x * 2), None, fixed([-9, -2, 1, 5]))
row(
    "comparisons",
    lambda a, b: (a == b, a != b, a < b, a <= b, a > b, a >= b),
    None,
    integers(0, 3, 4, 1),
    integers(0, 3, 5),
)
row("comparisons-scalar", lambda x: (x < 0.25, x >= 0, 0.5 > x), None, X)  # noqa: SIM300
row("logic", lambda a, b: (a & b, a | b, a ^ b, ~a), None, flags(3, 5), flags(5))
row("maximum", tt.maximum, lambda torch, a, b: torch.maximum(a, b), X, normal(5))
row("minimum", tt.minimum, lambda torch, a, b: torch.minimum(a, b), X, normal(3, 1))
row("where", tt.where, lambda torch, *inputs: torch.where(*inputs), flags(3, 1), X, normal(5))
row("where-scalar", lambda m, x: tt.where(m, 2, x), lambda torch, m, x: torch.where(m, 2, x), flags(3, 5), X)
row("masked_fill", method("masked_fill", -7.0), None, X, flags(5))
row("tril", lambda x: (x.tril(), x.tril(-1), x.tril(9)), None, normal(2, 3, 4))
row("triu", lambda x: (x.triu(), x.triu(2), x.triu(-9)), None, normal(2, 4, 3))

CUBE = distinct(3, 4, 5)
for name in ["sum", "mean", "logsumexp"]:
    row(name, method(name, (0, 2)), None, CUBE)
    row(f"{name}-keepdims", method(name, -1, True), None, CUBE)
for name in ["sum", "mean", "prod", "max", "min"]:
    row(f"{name}-all", method(name), None, distinct(2, 3))
row(
    "sum-whole",
    lambda x, m: (x.sum(0), m.sum(1), x.prod(1), x.cumsum(1), m.cumsum(0)),
    None,
    integers(-5, 5, 3, 4),
    flags(3, 4),
)
row("prod", method("prod", 1), None, fixed([[1.5, 2, -3], [0, 2, 0.5], [0, 0, 4]]))
row("max", method("max", (0, 1)), lambda torch, x: x.amax((0, 1)), CUBE)
row("min", method("min", 1, True), lambda torch, x: x.amin(1, True), CUBE)
for name in ["var", "std"]:
    row(name, method(name, 1), lambda torch, x, name=name: getattr(x, name)(1, correction=0), CUBE)
    row(f"{name}-ddof", method(name, ddof=1), lambda torch, x, name=name: getattr(x, name)(), CUBE)
for name in ["any", "all"]:
    row(name, lambda x, name=name: (getattr(x, name)(1), getattr(x, name)()), None, flags(6, 2))
for name in ["argmax", "argmin"]:
    row(name, lambda x, name=name: (getattr(x, name)(1), getattr(x, name)(0, True), getattr(x, name)()), None, CUBE)
for p in [1, 2, 3, INF]:
    row(f"normalize-{p}", method("normalize", 0, p), functional("normalize", p, 0), distinct(3, 1) if p == INF else X)
    row(f"norm-{p}", method("norm", 1, p=p), lambda torch, x, p=p: x.norm(p, 1), fixed([[1.5, -2, 0.25], [3, 1, -0.5]]))
row("norm-axes", lambda x: (x.norm(), x.norm((0, 2), True)), lambda torch, x: (x.norm(), x.norm(2, (0, 2), True)), CUBE)
for name in ["softmax", "log_softmax"]:
    row(name, method(name, -1), None, normal(3, 4, 5))
    row(f"{name}-inner", method(name, 1), None, normal(3, 4, 5))
row("cumsum", method("cumsum", 1), None, normal(3, 4, 5))
row("cumprod", method("cumprod", 1), None, normal(3, 4, 5))
row("cumprod-zeros", method("cumprod", -1), None, fixed([[1.5, 2, -3, 1], [2, 0, 2, 0.5], [0, 3, 0, 4]]))
row("cumprod-whole", lambda x, m: (x.cumprod(1), m.cumprod(0)), None, integers(-5, 5, 3, 4), flags(3, 4))
row("sort", method("sort", 1, True), lambda torch, x: x.sort(1, True).values, CUBE)
row(
    "argsort",
    lambda x: (x.argsort(0), x.argsort(1, True)),
    lambda torch, x: (x.argsort(dim=0, stable=True), x.argsort(dim=1, descending=True, stable=True)),
    integers(0, 3, 6, 7),
)
row("topk", lambda x: (*x.topk(2, 1), *x.topk(3, -1, False)), None, CUBE)

for a, b in [
    ((3, 4), (4, 5)),
    ((2, 3, 4), (4, 5)),
    ((3, 4), (2, 4, 5)),
    ((2, 1, 3, 4), (3, 4, 2)),
    ((4,), (4,)),
    ((4,), (2, 4, 3)),
    ((2, 3, 4), (4,)),
    ((4,), (4, 3)),
]:
    row(f"matmul-{a}-{b}".replace(" ", ""), lambda a, b: a @ b, None, normal(*a), normal(*b))
for spec, shapes in {
    "ij,jk": [(3, 4), (4, 2)],
    "bhtd,bhsd->bths": [(2, 2, 3, 4), (2, 2, 5, 4)],
    "...ij,...jk->...ki": [(2, 1, 3, 4), (3, 4, 2)],
    "iij->ji": [(3, 3, 2)],
    "i,j->ij": [(3,), (1,)],
    "ab,bc,cd->d": [(2, 3), (3, 4), (4, 2)],
    "ij,ij->": [(3, 1), (3, 4)],
}.items():
    row(
        f"einsum-{spec}",
        lambda *xs, spec=spec: tt.einsum(spec, *xs),
        lambda torch, *xs, spec=spec: torch.einsum(spec, *xs),
        *[normal(*shape) for shape in shapes],
    )

BLOCK = normal(2, 3, 4)
for name, args in {
    "reshape": (4, -1),
    "flatten": (1,),
    "unflatten": (2, (2, -1)),
    "unsqueeze": (-2,),
    "permute": (2, 0, 1),
    "transpose": (0, -1),
    "broadcast_to": ((2, 2, 3, 4),),
    "chunk": (2, -1),
    "split": ((1, 0, 2), 1),
    "flip": ((0, 2),),
    "roll": ((1, -5), (1, 2)),
    "tile": ((2, 1, 2, 3),),
}.items():
    row(name, method(name, *args), None, BLOCK)
row("squeeze", method("squeeze", 1), None, normal(2, 1, 3))
row(
    "rearrange",
    lambda x: x.rearrange("a b (c d) -> d (b a) c", c=2),
    lambda torch, x: x.reshape(2, 3, 2, 2).permute(3, 1, 0, 2).reshape(2, 6, 2),
    BLOCK,
)
row("T", lambda x: x.T, None, X)
row("iter", lambda x: list(x), None, X)
row("pad", method("pad", [(0, 0), (2, 0), (1, 3)], 0.5), functional("pad", (1, 3, 2, 0), value=0.5), BLOCK)
row(
    "concat",
    lambda *xs: tt.concat([*xs, xs[0]], -1),
    lambda torch, *xs: torch.cat([*xs, xs[0]], -1),
    X,
    normal(3, 0),
    normal(3, 2),
)
row("stack", lambda *xs: tt.stack(xs, 1), lambda torch, *xs: torch.stack(xs, 1), X, X)
row("getitem", lambda x: (x[1], x[:, 1:, ::2], x[..., None, -1], x[0, 5:]), None, BLOCK)
row("getitem-reversed", lambda x: x[::-1, :, 3:0:-2], lambda torch, x: x.flip(0)[:, :, 1:].flip(2)[:, :, ::2], BLOCK)
row(
    "getitem-arrays",
    lambda x, i: (x[:, i], x[i % 2, :, i], x[:, [0, -1], [[1], [1]]]),
    None,
    BLOCK,
    integers(-3, 3, 2, 4),
)
row(
    "getitem-mask",
    lambda x, mask: x[mask],
    None,
    BLOCK,
    fixed([[True, False, True], [False, False, True]]),
    reads_values=True,
)
row("gather", method("gather", 1), lambda torch, x, i: x.gather(1, i), BLOCK, integers(0, 3, 2, 5, 4))
row("gather-shorter", method("gather", -1), lambda torch, x, i: x.gather(-1, i), BLOCK, integers(0, 4, 1, 2, 6))
row(
    "scatter_add",
    method("scatter_add", 0),
    lambda torch, x, i, s: x.scatter_add(0, i, s),
    X,
    integers(0, 3, 6, 5),
    normal(6, 5),
)
row(
    "scatter_add-shorter",
    method("scatter_add", 1),
    lambda torch, x, i, s: x.scatter_add(1, i, s),
    X,
    integers(0, 5, 2, 7),
    normal(2, 7),
)


def written(x, index, value, add=False):
    """PyTorch's side of `x.at[index]`."""
    x = x.clone()
    x[index] = x[index] + value if add else value
    return x


for label, (index, value) in {
    "row": (1, (3, 4)),
    "slices": (np.s_[:, 1:, ::2], (2, 1)),
    "apart": (np.s_[[1, 0], :, [0, -1]], (2, 3)),
    "after-a-slice": (np.s_[1:, None, [2, 0]], (1, 1, 2, 4)),
}.items():
    for how in ["set", "add"]:
        row(
            f"at-{how}-{label}",
            lambda x, v, index=index, how=how: getattr(x.at[index], how)(v),
            lambda torch, x, v, index=index, how=how: written(x, index, v, how == "add"),
            BLOCK,
            normal(*value),
        )
row(
    "at-set-repeats",
    lambda x, i, v: x.at[:, i].set(v),
    lambda torch, x, i, v: written(x, np.s_[:, i[1:]], v[:, 1:]),
    X,
    fixed([4, 0, -1]),
    normal(3, 3),
)
row("at-mask", lambda x, m: x.at[m].set(2), lambda torch, x, m: written(x, m, 2), BLOCK, flags(2, 3))
row("take", method("take", 1), lambda torch, x, i: x[:, i], BLOCK, integers(-3, 3, 2, 5))
row("select", method("select", 1), lambda torch, x, i: x[torch.arange(2), i], BLOCK, integers(0, 3, 2))
row("one_hot", method("one_hot", 4, tt.int64), functional("one_hot", 4), integers(0, 4, 2, 3))

row(
    "scatter",
    method("scatter", 1),
    lambda torch, x, i, s: x.scatter(1, i, s),
    X,
    lambda rng: rng.permutation(5)[:4].reshape(2, 2),
    normal(2, 2),
)
for how, theirs in {"sum": "sum", "mean": "mean", "max": "amax", "min": "amin"}.items():
    for own in [True, False]:
        row(
            f"scatter_reduce-{how}-{own}",
            lambda x, i, s, how=how, own=own: x.scatter_reduce(i, s + 1 / 16, 0, how, include_self=own),
            lambda torch, x, i, s, how=theirs, own=own: x.scatter_reduce(0, i, s + 1 / 16, how, include_self=own),
            distinct(3, 2),
            integers(0, 3, 4, 2),
            distinct(4, 2),
        )
row(
    "index_add",
    method("index_add", 1),
    lambda torch, x, i, s: x.index_add(1, i, s),
    X,
    integers(0, 5, 7),
    normal(3, 7),
)

row(
    "meshgrid",
    lambda *xs: tt.meshgrid(*xs, indexing="xy"),
    function("meshgrid", indexing="xy")[1],
    *map(normal, (2, 3, 1)),
)
row("outer", *function("outer"), normal(3), normal(4))
row("kron", *function("kron"), normal(2, 1, 3), normal(2, 2))
row("cross", function("cross", 0)[0], lambda torch, a, b: torch.linalg.cross(a, b, dim=0), X, normal(3, 1))
row("tensordot", *function("tensordot", ([2, 0], [0, 1])), BLOCK, normal(4, 2, 2))
row("moveaxis", method("moveaxis", (0, -1), (1, 0)), None, BLOCK)
row("mT", lambda x: x.mT, None, BLOCK)
row("diag", lambda v, m: (v.diag(), v.diag(-2), m.diag(1)), None, normal(3), X)
row("diagonal", lambda x: (x.diagonal(), x.diagonal(1, 2, 0), x.diagonal(-1, 1, 2), x.diagonal(7)), None, BLOCK)
row("diff", lambda x: (x.diff(), x.diff(2, 1), x.diff(5, 0)), None, BLOCK)
row("unfold", lambda x: (x.unfold(1, 2, 1), x.unfold(2, 2, 2), x.unfold(-1, 1, 3)), None, BLOCK)
row("split-size", method("split", 3, -1), None, BLOCK)
row("repeat_interleave", lambda x: (x.repeat_interleave(2, 1), x.repeat_interleave(2)), None, X)
row("repeat_interleave-counts", method("repeat_interleave", 0), None, X, fixed([2, 0, 3]), reads_values=True)
for name in ["cummax", "cummin"]:
    row(name, method(name, 1), lambda torch, x, name=name: getattr(x, name)(1).values, CUBE)
row("logcumsumexp", method("logcumsumexp", 1), None, X)

row("nonzero", method("nonzero"), None, integers(0, 2, 2, 3, 4), reads_values=True)
for label, axis in {"elements": None, "columns": 1}.items():
    row(
        f"unique-{label}",
        method("unique", return_inverse=True, return_counts=True, axis=axis),
        lambda torch, x, axis=axis: x.unique(return_inverse=True, return_counts=True, dim=axis),
        integers(-1, 2, 2, 12),
        reads_values=True,
    )
row("bincount", method("bincount", minlength=9), None, integers(0, 5, 12), reads_values=True)
row(
    "bincount-weights",
    method("bincount"),
    lambda torch, x, w: w.new_zeros(5).index_add(0, x, w),
    fixed([4, 0, 4, 2]),
    normal(4),
    reads_values=True,
)
row(
    "searchsorted",
    lambda x, v: (x.sort().searchsorted(v), x[0].sort().searchsorted(v, "right")),
    lambda torch, x, v: (torch.searchsorted(x.sort()[0], v), torch.searchsorted(x[0].sort()[0], v, right=True)),
    integers(0, 9, 2, 11),
    integers(-1, 10, 2, 7),
)
row(
    "isin",
    lambda x, v: (x.isin(v), x.isin(v[:3])),
    lambda torch, x, v: (torch.isin(x, v), torch.isin(x, v[:3])),
    integers(0, 20, 4, 5),
    integers(0, 20, 12),
)
row("median", lambda x: (x.median(), x.median(1)), lambda torch, x: (x.median(), x.median(1).values), CUBE)
row("quantile", lambda x: (x.quantile(0.3, 1, True), x.quantile(1.0)), None, CUBE)
row("quantile-vector", method("quantile", -1), None, distinct(3, 5), fixed([0.375, 0.875]))
for name in ["nansum", "nanmean"]:
    row(name, method(name, 1), None, X)
    row(f"{name}-gaps", method(name, 0), None, fixed([[1.5, float("nan")], [2, -3]]), differentiable=False)
for p in [1, 2, 3, INF]:
    row(f"cdist-{p}", *function("cdist", p), fixed([[[1.5, -2], [0.25, 3]]] * 2), fixed([[0.5, 0], [-1, 1], [4, 2]]))
row("cosine_similarity", function("cosine_similarity")[0], functional("cosine_similarity", -1), X, normal(2, 1, 5))

IMAGES = distinct(2, 2, 5, 6)
for label, weight, options in [
    ("plain", (3, 2, 3, 3), {}),
    ("strided", (3, 2, 3, 2), {"stride": (2, 3), "padding": (1, 2)}),
    ("same", (2, 2, 2, 4), {"padding": "same"}),
    ("dilated", (4, 1, 2, 2), {"dilation": (2, 3), "groups": 2, "padding": 1, "stride": 2}),
    ("pointwise", (3, 2, 1, 1), {"stride": 2}),
]:
    row(
        f"conv2d-{label}",
        lambda x, w, b, o=options: x.conv2d(w, bias=b, **o),
        functional("conv2d", **options),
        normal(2, 2, 5, 6),
        normal(*weight),
        normal(weight[0]),
    )
row("conv1d", method("conv1d", 2, 3, 2, 2), functional("conv1d", None, 2, 3, 2, 2), normal(2, 4, 7), normal(6, 2, 3))
row(
    "conv_transpose2d",
    method("conv_transpose2d"),
    functional("conv_transpose2d"),
    normal(2, 2, 3, 4),
    normal(2, 3, 2, 3),
)
row(
    "conv_transpose2d-strided",
    lambda x, w, b: x.conv_transpose2d(w, (2, 3), (1, 2), (1, 2), 2, (1, 2), bias=b),
    functional("conv_transpose2d", (2, 3), (1, 2), (1, 2), 2, (1, 2)),
    normal(1, 4, 3, 3),
    normal(4, 2, 3, 2),
    normal(4),
)
for name in ["max_pool2d", "avg_pool2d"]:
    row(name, method(name, 2), functional(name, 2), IMAGES)
    row(f"{name}-overlapping", method(name, (3, 2), (2, 1), 1), functional(name, (3, 2), (2, 1), 1), IMAGES)
for name in ["adaptive_max_pool2d", "adaptive_avg_pool2d"]:
    for size in [1, (5, 3), (3, 4), (7, 8)]:
        row(f"{name}-{size}".replace(" ", ""), method(name, size), functional(name, size), distinct(1, 2, 5, 6))
VOLUMES = distinct(1, 2, 4, 3, 3)
for name, args, inputs in [
    ("max_pool1d", (2, 3, 1, 1, True), distinct(2, 2, 5)),
    ("max_pool2d-dilated", ((3, 2), 2, 1, (1, 3), True), IMAGES),
    ("max_pool3d", (2, (2, 1, 2), (1, 0, 0), (2, 1, 1)), VOLUMES),
    ("avg_pool1d", (3, 2, 1, True), distinct(2, 2, 6)),
    ("avg_pool2d-uncounted", (3, 2, (1, 0), True, False), IMAGES),
    ("avg_pool3d", ((3, 2, 2), 2, (1, 0, 1)), VOLUMES),
    *[(f"adaptive_{kind}_pool1d", (3,), distinct(1, 2, 7)) for kind in ("max", "avg")],
    *[(f"adaptive_{kind}_pool3d", ((3, 1, 2),), VOLUMES) for kind in ("max", "avg")],
    ("pixel_shuffle", (2,), normal(2, 8, 1, 3)),
    ("pixel_unshuffle", (3,), normal(2, 3, 6)),
    ("glu", (1,), normal(2, 4, 3)),
    ("selu", (), X),
    ("mish", (), fixed([-30, -2, 0, 0.5, 3, 25, 100])),
    ("softplus-beta", (0.3,), X),
]:
    row(name, method(name.split("-")[0], *args), functional(name.split("-")[0], *args), inputs)
for name, args, shapes in [
    ("conv3d", ((2, 1, 2), (2, 0, 1), (2, 1, 1), 2), [(2, 4, 3, 2, 2), (2, 2, 2, 2, 1), (2,)]),
    ("conv_transpose1d", (3, 1, 2, 2, 2), [(2, 2, 3), (2, 2, 3), (4,)]),
    ("conv_transpose3d", ((2, 1, 2), (1, 0, 0), (1, 0, 1), 2, (2, 1, 1)), [(2, 2, 2, 1, 2), (2, 2, 3, 2, 1), (4,)]),
]:
    row(
        name,
        lambda x, w, b, name=name, args=args: getattr(x, name)(w, *args, bias=b),
        functional(name, *args),
        *[normal(*shape) for shape in shapes],
    )
for args, image, grid in [
    (("bilinear", "zeros", False), (2, 2, 3, 4), (2, 3, 2, 2)),
    (("bilinear", "reflection", True), (1, 1, 2, 3, 3), (1, 2, 1, 3, 3)),
    (("nearest", "border", False), (2, 1, 3, 4), (2, 2, 2, 2)),
    (("bicubic", "reflection", False), (1, 2, 3, 4), (1, 2, 2, 2)),
]:
    name = f"grid_sample-{args[0]}-{args[1]}"
    row(name, method("grid_sample", *args), functional("grid_sample", *args), normal(*image), normal(*grid))
row("unfold-blocks", method("unfold", 0, 35, 16), None, normal(70, 2))
row("upsample2d", method("upsample2d", (2, 3)), functional("interpolate", scale_factor=(2, 3)), normal(1, 2, 3, 2))
for label, options in {
    "nearest": {"size": (7, 3)},
    "bilinear": {"size": (7, 3), "mode": "bilinear"},
    "corners": {"size": (5, 1), "mode": "bilinear", "align_corners": True},
}.items():
    row(
        f"upsample2d-{label}", method("upsample2d", **options), functional("interpolate", **options), normal(1, 2, 3, 4)
    )
for label, options in {
    "fraction": {"scale": (1.7, 0.6)},
    "exact": {"scale": 1.5, "mode": "nearest-exact"},
    "area": {"size": (2, 7), "mode": "area"},
    "bicubic": {"scale": (2.3, 0.7), "mode": "bicubic"},
    "antialias": {"size": (7, 2), "mode": "bicubic", "antialias": True},
}.items():
    theirs = functional("interpolate", **{key.replace("scale", "scale_factor"): each for key, each in options.items()})
    row(f"upsample2d-{label}", method("upsample2d", **options), theirs, normal(1, 2, 3, 5))
for name, mode, shape in [("upsample1d", "linear", (3, 3, 4)), ("upsample3d", "trilinear", (1, 2, 2, 3, 2))]:
    row(name, method(name, 1.5, mode=mode), functional("interpolate", None, 1.5, mode), normal(*shape))
for mode, theirs in {"reflect": "reflect", "edge": "replicate", "wrap": "circular"}.items():
    row(
        f"pad-{mode}",
        method("pad", [(0, 0), (2, 0), (1, 3)], mode=mode),
        functional("pad", (1, 3, 2, 0), theirs),
        BLOCK,
    )

for label, args in {"even": (), "cut": (3, 2, "ortho"), "padded": (5, 1, "forward")}.items():
    row(
        f"rfft-{label}",
        method("rfft", *args),
        lambda torch, x, args=args: torch.view_as_real(torch.fft.rfft(x, *args)),
        BLOCK,
        calls_library=True,
    )
    row(
        f"irfft-{label}",
        method("irfft", *args),
        lambda torch, x, args=args: torch.fft.irfft(torch.view_as_complex(x), *args),
        normal(2, 2, 4, 2),
        calls_library=True,
    )
for label, options in {"centred": {}, "normalized": {"center": False, "normalized": True}}.items():
    row(
        f"stft-{label}",
        lambda x, window, o=options: x.stft(6, 4, 3, window, **o),
        lambda torch, x, window, o=options: torch.view_as_real(x.stft(6, 4, 3, window, return_complex=True, **o)),
        normal(2, 13),
        normal(3),
        calls_library=True,
    )


def solvable(*shape):
    """Matrices whose singular values lie well apart, and well above 0."""

    def make(rng):
        u, s, vh = np.linalg.svd(rng.standard_normal(shape), full_matrices=False)
        return u * (1 + np.arange(s.shape[-1]) + rng.uniform(0, 0.3, s.shape))[..., None, :] @ vh

    return make


def gram(a):
    return a @ a.transpose(-2, -1)


def linalg(name, call, *makers, theirs=None):
    """`call` takes the function, which is ours or PyTorch's, and then the inputs."""
    function = name.split("-")[0]
    row(
        name,
        lambda *inputs: call(getattr(tt.linalg, function), *inputs),
        lambda torch, *inputs: (theirs or call)(getattr(torch.linalg, function), *inputs),
        *makers,
        calls_library=True,
    )


def up_to_signs(*factors):
    """A factor's signs are arbitrary, and those of these products are not."""
    first, last = factors[0], factors[-1]
    return first[..., :, :, None] * last[..., None, :, :], *factors[1:-1]


SQUARES = solvable(2, 3, 3)
linalg("solve", lambda f, a, b: f(a, b), solvable(2, 1, 3, 3), normal(2, 3, 2))
linalg("solve-vector", lambda f, a, b: f(a, b), SQUARES, normal(3))
linalg("solve-shared", lambda f, a, b: f(a, b), solvable(3, 3), normal(2, 2, 3, 1))
for upper in [True, False]:
    linalg(f"solve_triangular-{upper}", lambda f, a, b, u=upper: f(a, b, upper=u), positive(2, 3, 3), normal(3, 2))
for name in ["inv", "det", "slogdet"]:
    linalg(name, lambda f, a: f(a), SQUARES)
linalg("cholesky", lambda f, a: f(gram(a)), SQUARES)
linalg("eigh", lambda f, a: (f(gram(a))[0], f(gram(a))[1] ** 2), SQUARES)
for label, matrices in {"square": SQUARES, "tall": solvable(2, 4, 2), "wide": solvable(2, 3)}.items():
    linalg(f"qr-{label}", lambda f, a: f(a), matrices)
    linalg(f"svd-{label}", lambda f, a: up_to_signs(*f(a, full_matrices=False)), matrices)
for label, a, b in [("tall", (2, 4, 2), (2, 4, 3)), ("wide", (2, 3), (2,))]:
    linalg(f"lstsq-{label}", lambda f, a, b: f(a, b), solvable(*a), normal(*b), theirs=lambda f, a, b: f(a, b)[0])
