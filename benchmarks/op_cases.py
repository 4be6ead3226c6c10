"""The ops that `benchmarks.ops` times: how we write each, how PyTorch does, and its inputs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import typedtensor as tt
from typedtensor import linalg, nn

Maker = Callable[[np.random.Generator], Any]


class Case(NamedTuple):
    name: str
    ours: Callable[..., Any]
    theirs: Callable[..., Any]  # of the torch module and the inputs
    inputs: Sequence[Maker]
    is_random: bool = False


CASES: list[Case] = []


def case(name: str, ours: Callable[..., Any], theirs: Any, *inputs: Maker, is_random: bool = False) -> None:
    """`theirs` is None where the same code runs in PyTorch."""
    CASES.append(Case(name, ours, theirs or (lambda torch, *xs: ours(*xs)), inputs, is_random))


def normal(*shape: int, dtype: type = np.float32) -> Maker:
    return lambda rng: rng.standard_normal(shape).astype(dtype)


def uniform(low: float, high: float, *shape: int, dtype: type = np.float32) -> Maker:
    return lambda rng: rng.uniform(low, high, shape).astype(dtype)


def integers(high: int, *shape: int) -> Maker:
    return lambda rng: rng.integers(0, high, shape)


def method(name: str, *args: Any, **keywords: Any) -> Callable[..., Any]:
    return lambda x, *rest: getattr(x, name)(*rest, *args, **keywords)


def function(name: str, *args: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return lambda *xs: getattr(tt, name)(*xs, *args), lambda torch, *xs: getattr(torch, name)(*xs, *args)


def functional(name: str, *args: Any, **keywords: Any) -> Callable[..., Any]:
    return lambda torch, *xs: getattr(torch.nn.functional, name)(*xs, *args, **keywords)


SHAPE = (512, 1024)
X, UNIT, IDS = normal(*SHAPE), uniform(0.01, 0.99, *SHAPE), integers(1000, *SHAPE)

# Elementwise
for name in [
    "abs",
    "exp",
    "expm1",
    "sin",
    "cos",
    "tanh",
    "erf",
    "sigmoid",
    "relu",
    "round",
    "trunc",
    "exp2",
    "tan",
    "atan",
    "sinh",
    "cosh",
    "asinh",
    "erfc",
]:
    case(name, method(name), None, X)
for name in ["sqrt", "rsqrt", "log", "log1p", "log2", "log10", "asin", "acos", "atanh", "logit", "erfinv"]:
    case(name, method(name), None, UNIT)
for name in ["acosh", "lgamma", "digamma"]:
    case(name, method(name), None, uniform(1.1, 20, *SHAPE))
for name in ["gelu", "silu", "elu", "softplus", "selu", "mish", "glu"]:
    case(name, method(name), functional(name), X)
case("log_sigmoid", method("log_sigmoid"), functional("logsigmoid"), X)
for name in ["exp", "log", "tanh", "sigmoid"]:
    case(f"{name}, float64", method(name), None, uniform(0.01, 3, *SHAPE, dtype=np.float64))
for name in ["atan2", "hypot", "logaddexp", "xlogy", "fmod", "maximum", "isclose"]:
    case(name, *function(name), X, UNIT)
case("a * b", lambda a, b: a * b, None, X, normal(SHAPE[1]))
case("a % b", lambda a, b: a % b, None, X, UNIT)
case("x ** 1.7", lambda x: x**1.7, None, UNIT)
case("a ** b", lambda a, b: a**b, None, UNIT, X)
case("a ^ b", lambda a, b: a ^ b, None, IDS, IDS)
case("a >> 3", lambda a: a >> 3, None, IDS)
case("round to decimals", method("round", decimals=2), None, X)
case("lerp", *function("lerp", 0.3), X, X)
case("clip by tensors", method("clip"), None, X, uniform(-1, 0, SHAPE[1]), uniform(0, 1, SHAPE[1]))
case("masked_fill", method("masked_fill", 0), None, X, lambda rng: rng.random(SHAPE) < 0.5)
case("tril", method("tril"), None, normal(8, 256, 256))

# Along axes
for name in [
    "sum",
    "mean",
    "logsumexp",
    "softmax",
    "argmax",
    "cumsum",
    "nansum",
    "nanmean",
    "cummax",
    "logcumsumexp",
    "sort",
    "median",
]:
    case(name, method(name, 1), None, X)
case("cumsum, first axis", method("cumsum", 0), None, X)
case("max", method("max", 1), lambda torch, x: x.amax(1), X)
case("var", method("var", 1, ddof=1), lambda torch, x: x.var(1), X)
case("norm", method("norm", 1), lambda torch, x: x.norm(2, 1), X)
case("diff", method("diff"), None, X)
case("median of all", method("median"), None, X)
case("quantile", method("quantile", 0.9, 1), None, X)
case("topk 5 of 1,000", method("topk", 5), None, normal(256, 1000))
case("topk 50 of 50,000", method("topk", 50), None, normal(8, 50_000))
case("topk 2 of 8", method("topk", 2), None, normal(16384, 8))
case("topk 200 of 1,000", method("topk", 200), None, normal(256, 1000))

# By index
EDGES = normal(10_000, 64), integers(10_000, 80_000), normal(80_000, 64)
case("gather", method("gather", 1), lambda torch, x, i: x.gather(1, i), X, IDS)
case("gather, first axis", method("gather", 0), lambda torch, x, i: x.gather(0, i), X, integers(512, *SHAPE))
case("take", method("take"), lambda torch, x, i: x.index_select(0, i), *EDGES[:2])
case("index_add", method("index_add"), lambda torch, x, i, s: x.index_add(0, i, s), *EDGES)
case("scatter_add", method("scatter_add", 1), lambda torch, x, i, s: x.scatter_add(1, i, s), X, IDS, X)
case(
    "scatter",
    method("scatter", 1),
    lambda torch, x, i, s: x.scatter(1, i, s),
    X,
    lambda rng: rng.random(SHAPE).argsort(1)[:, :256].copy(),
    normal(512, 256),
)
for how, theirs in {"mean": "mean", "max": "amax"}.items():
    case(
        f"scatter_reduce, {how}",
        lambda x, i, s, how=how: x.scatter_reduce(i[:, None].broadcast_to(s.shape), s, 0, how),
        lambda torch, x, i, s, how=theirs: x.scatter_reduce(0, i[:, None].expand(s.shape), s, how),
        *EDGES,
    )


def written(x: Any, index: Any, value: Any) -> Any:
    x = x.clone()
    x[index] = value
    return x


for name, index, value in [("a step", np.s_[:, :, 7], (8, 8, 64)), ("a slice", np.s_[..., 32:], (8, 8, 256, 32))]:
    case(
        f"at.set, {name}",
        lambda x, v, index=index: x.at[index].set(v),
        lambda torch, x, v, index=index: written(x, index, v),
        normal(8, 8, 256, 64),
        normal(*value),
    )

# Searches and draws
case("nonzero", method("nonzero"), None, lambda rng: rng.random(SHAPE) < 0.1)
case("unique", method("unique", return_inverse=True, return_counts=True), None, integers(10_000, 200_000))
case("bincount", method("bincount"), None, integers(1000, 500_000))
case("searchsorted", method("searchsorted"), function("searchsorted")[1], lambda rng: np.sort(X(rng)[0]), X)
case("isin", method("isin"), function("isin")[1], IDS, integers(1000, 100))
case("bernoulli", method("bernoulli"), None, UNIT, is_random=True)
case("multinomial", method("multinomial", 1), None, uniform(0, 1, 8, 50_000), is_random=True)
case("multinomial, replacing", method("multinomial", 100_000, True), None, uniform(0, 1, 50_000), is_random=True)

# Grids and products
case("linspace", lambda: tt.linspace(0, 1, 500_000), lambda torch: torch.linspace(0, 1, 500_000))
case("logspace", lambda: tt.logspace(0, 1, 100_000), lambda torch: torch.logspace(0, 1, 100_000))
case("eye", lambda: tt.eye(*SHAPE), lambda torch: torch.eye(*SHAPE))
case("diag", method("diag"), None, normal(768))
case("repeat_interleave", method("repeat_interleave", 4, 1), None, normal(8, 4, 256, 64))
case("repeat_interleave by counts", method("repeat_interleave", 0), None, normal(2000, 64), integers(9, 2000))
# PyTorch's windows are a view, which the next op would have to read.
case("unfold", method("unfold", 1, 400, 160), lambda torch, x: x.unfold(1, 400, 160).clone(), normal(8, 32_000))
case("outer", *function("outer"), *map(normal, SHAPE))
case("kron", *function("kron"), normal(32, 32), normal(16, 32))
case("cross", tt.cross, lambda torch, a, b: torch.linalg.cross(a, b), normal(100_000, 3), normal(100_000, 3))
case("tensordot", *function("tensordot"), normal(256, 16, 32), normal(16, 32, 256))
case("cdist", *function("cdist"), normal(512, 128), normal(1024, 128))
case("cdist, p = 1", *function("cdist", 1), normal(256, 64), normal(256, 64))
case("cosine_similarity", *function("cosine_similarity"), X, X)

# Images, sound and matrices
IMAGES, VOLUMES = normal(8, 32, 48, 48), normal(2, 16, 16, 32, 32)
case(
    "pad, reflect",
    method("pad", [(0, 0), (0, 0), (2, 2), (2, 2)], mode="reflect"),
    functional("pad", (2,) * 4, "reflect"),
    IMAGES,
)
for mode in ["nearest", "bilinear", "bicubic"]:
    case(f"upsample2d, {mode}", method("upsample2d", 2, mode=mode), functional("interpolate", None, 2, mode), IMAGES)
for name in ["max_pool", "avg_pool"]:
    case(f"{name}2d", method(f"{name}2d", 2), functional(f"{name}2d", 2), IMAGES)
    case(f"{name}3d", method(f"{name}3d", 2), functional(f"{name}3d", 2), VOLUMES)
case("conv3d", method("conv3d"), functional("conv3d"), VOLUMES, uniform(-0.1, 0.1, 16, 16, 3, 3, 3))
case(
    "conv_transpose1d",
    method("conv_transpose1d", 2),
    functional("conv_transpose1d", None, 2),
    normal(8, 64, 512),
    normal(64, 32, 4),
)
case("pixel_shuffle", method("pixel_shuffle", 2), functional("pixel_shuffle", 2), IMAGES)
case("rfft", method("rfft"), lambda torch, x: torch.view_as_real(torch.fft.rfft(x)), X)
case("irfft", method("irfft"), lambda torch, z: torch.fft.irfft(torch.view_as_complex(z)), normal(512, 513, 2))
case(
    "stft",
    lambda x, window: x.stft(400, 160, window=window).square().sum(-1),
    lambda torch, x, window: torch.view_as_real(x.stft(400, 160, window=window, return_complex=True)).square().sum(-1),
    normal(480_000),
    uniform(0, 1, 400),
)
PHOTOS = normal(8, 3, 224, 224)
for label, options in {"area": {"mode": "area"}, "antialias": {"mode": "bicubic", "antialias": True}}.items():
    case(
        f"upsample2d, {label}",
        method("upsample2d", size=96, **options),
        functional("interpolate", 96, **options),
        PHOTOS,
    )
case(
    "upsample1d",
    method("upsample1d", 2, mode="linear"),
    functional("interpolate", None, 2, "linear"),
    normal(8, 64, 1024),
)
case("upsample3d", method("upsample3d", 2, mode="trilinear"), functional("interpolate", None, 2, "trilinear"), VOLUMES)
for name in ["adaptive_max_pool1d", "adaptive_avg_pool1d"]:
    case(name, method(name, 100), functional(name, 100), normal(8, 64, 1024))
case("instance norm", nn.InstanceNorm2d(32), functional("instance_norm"), normal(8, 32, 64, 64))
case("dropout2d", nn.Dropout2d().train(), functional("dropout2d"), IMAGES, is_random=True)


def warp(size: int) -> Maker:
    """Eight grids that move each pixel a little."""
    still = np.stack(np.meshgrid(*[np.linspace(-1, 1, size)] * 2), -1)
    return lambda rng: (still + 0.02 * rng.standard_normal((8, *still.shape))).astype(np.float32)


for label, images, size in [("3 channels", PHOTOS, 224), ("32 channels", normal(8, 32, 64, 64), 64)]:
    case(
        f"grid_sample, {label}",
        method("grid_sample"),
        functional("grid_sample", align_corners=False),
        images,
        warp(size),
    )
case("triplet_margin_loss", nn.triplet_margin_loss, functional("triplet_margin_loss"), X, X, X)
case(
    "cosine_embedding_loss",
    nn.cosine_embedding_loss,
    functional("cosine_embedding_loss"),
    *(X, X, lambda rng: rng.choice([-1, 1], 512)),
)
case(
    "ctc_loss",
    lambda x, *others: nn.ctc_loss(x.log_softmax(-1), *others),
    lambda torch, x, *others: torch.nn.functional.ctc_loss(x.log_softmax(-1).transpose(0, 1), *others),
    normal(16, 300, 32),
    lambda rng: rng.integers(1, 32, (16, 50)),
    lambda rng: np.full(16, 300),
    lambda rng: np.full(16, 50),
)
case("cross_entropy", nn.cross_entropy, functional("cross_entropy"), X, integers(1024, 512))


def positive_definite(rng: np.random.Generator) -> Any:
    a = rng.standard_normal((8, 128, 128))
    return (a @ a.mT / 128 + np.eye(128)).astype(np.float32)


case("solve", linalg.solve, lambda torch, a, b: torch.linalg.solve(a, b), positive_definite, normal(8, 128, 16))
for name in ["inv", "cholesky"]:
    case(name, getattr(linalg, name), lambda torch, a, name=name: getattr(torch.linalg, name)(a), positive_definite)
for name, call in {
    "solve_triangular": lambda f, a: f(a, a, upper=False),
    "qr": lambda f, a: f(a)[1],
    "svd": lambda f, a: f(a)[1],
    "eigh": lambda f, a: f(a)[0],
    "slogdet": lambda f, a: f(a)[1],
    "lstsq": lambda f, a: f(a, a[..., :4] + 1),
}.items():
    case(
        name,
        partial(call, getattr(linalg, name)),
        lambda torch, a, name=name, call=call: call(getattr(torch.linalg, name), a),
        positive_definite,
    )
