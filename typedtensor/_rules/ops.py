"""The table of ops: each one's shape rule, the dtypes that it takes and the one that it gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any, Literal

from typedtensor import _rules
from typedtensor._dtypes import DTYPES, DType, summed_as
from typedtensor._rules import (
    Kind,
    arrays,
    functional,
    linalg,
    losses,
    patterns,
    pools,
    searching,
    signals,
    windows,
    writes,
)

# The kinds of dtype that will do for each need.
ACCEPTS: dict[Kind | None, tuple[str, ...]] = {
    "float": ("float",),
    "number": ("float", "int"),
    "bool": ("bool",),
    "index": ("int",),
    "bits": ("int", "bool"),
    "int": ("int",),
    None: ("float", "int", "bool"),
}


@dataclass(frozen=True)
class Op:
    """Tensors share a device and merge their tapes. They share a dtype too, but for `masks`, `indices` and `free`."""

    label: str
    rule: Callable[..., Any] | None = None  # given the op's arguments by name or else by place; None keeps the shape
    broadcasts: bool = False
    takes: Kind | None = None
    gives: str | None = None  # a dtype's name, "sum" (integers widen) or "numbers" (that of the Python numbers)
    masks: tuple[str, ...] = ()
    indices: tuple[str, ...] = ()
    free: tuple[str, ...] = ()
    scalars: tuple[str, ...] = ("other", "a", "b")  # where a Python number takes the tensors' dtype
    tape: Literal["NoTape", "Traced", "Weight"] | None = None
    keeps_shape: bool = False  # so the result's shape is known even where the rule cannot tell
    rank: int | None = None  # likewise

    def result_dtype(self, operands: type[DType]) -> type[DType]:
        """The dtype that it gives for operands of this one."""
        if self.gives == "sum":
            return summed_as(operands)
        return next((dtype for dtype in DTYPES if dtype.__name__ == self.gives), operands)


OPS: dict[str, Op] = {}


def _add(names: str, **traits: Any) -> None:
    for name in names.split():
        OPS[name] = Op(name, **traits)


def _ruled(names: str, home: ModuleType = _rules, **traits: Any) -> None:
    """Ops whose shape rules have their names."""
    for name in names.split():
        OPS[name] = Op(name, getattr(home, name), **{"scalars": (), **traits})


def _shared(rule: Callable[..., Any], names: str, **traits: Any) -> None:
    for name in names.split():
        OPS[name] = Op(name, partial(rule, name), **traits)


def _each_rank(rule: Callable[..., Any], names: str, **traits: Any) -> None:
    """Ops that come in a 1d, a 2d and a 3d form."""
    for stem in names.split():
        for axes in (1, 2, 3):
            OPS[f"{stem}{axes}d"] = Op(f"{stem}{axes}d", partial(rule, f"{stem}{axes}d", axes), scalars=(), **traits)


def _operators(symbols: dict[str, str], **traits: Any) -> None:
    for name, symbol in symbols.items():
        OPS[f"__{name}__"] = OPS[f"__r{name}__"] = Op(symbol, broadcasts=True, **traits)


_operators({"add": "+", "sub": "-", "mul": "*", "floordiv": "//", "mod": "%", "pow": "**"}, takes="number")
_operators({"truediv": "/"}, takes="float")
_operators({"and": "&", "or": "|", "xor": "^"}, takes="bits")
_operators({"lshift": "<<", "rshift": ">>"}, takes="int")
_operators({"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}, gives="bool_", scalars=())
OPS["__neg__"] = Op("-", takes="number")
OPS["__abs__"] = Op("abs", takes="number")
OPS["__invert__"] = Op("~", takes="bits")
OPS["__matmul__"] = Op("matmul", _rules.matmul, takes="float")

_add("sqrt rsqrt reciprocal exp expm1 log log1p sin cos tanh erf floor ceil round nan_to_num", takes="float")
_add("sigmoid softplus leaky_relu elu selu silu mish gelu dropout", takes="float")
_add("log2 log10 exp2 tan asin acos atan sinh cosh asinh acosh atanh", takes="float")
_add("log_sigmoid logit lgamma digamma erfc erfinv trunc", takes="float")
_add("atan2 hypot logaddexp xlogy lerp", takes="float", broadcasts=True)
_add("isclose allclose", takes="float", broadcasts=True, gives="bool_")
_add("isnan isinf isfinite", takes="float", gives="bool_")
_add("abs sign square relu", takes="number")
_ruled("clip", takes="number", scalars=("low", "high"), keeps_shape=True)
_add("maximum minimum fmod", takes="number", broadcasts=True)
_add("where", broadcasts=True, masks=("mask",), gives="numbers")
_ruled("masked_fill", masks=("mask",), scalars=("value",), keeps_shape=True)
_ruled("prelu", takes="float", keeps_shape=True)

_shared(_rules.reduce, "sum prod", gives="sum")
_shared(_rules.reduce, "max min")
_shared(_rules.reduce, "any all", takes="bool")
_shared(_rules.reduce, "mean var std norm logsumexp", takes="float")
_shared(_rules.reduce, "argmax argmin", gives="int64")
_shared(_rules.along, "softmax log_softmax normalize", takes="float", keeps_shape=True)
_shared(_rules.along, "cumsum cumprod", gives="sum", keeps_shape=True)
_shared(_rules.along, "sort", keeps_shape=True)
_shared(_rules.along, "argsort", gives="int64", keeps_shape=True)
_ruled("topk")
_ruled("categorical", takes="float", gives="int64")
_shared(_rules.along, "cummax cummin", keeps_shape=True)
_shared(_rules.along, "logcumsumexp", takes="float", keeps_shape=True)
_shared(_rules.reduce, "median", takes="number")
_shared(_rules.reduce, "nansum", gives="sum")
_shared(_rules.reduce, "nanmean", takes="float")
_ruled("quantile", searching, takes="float")
_ruled("nonzero", searching, gives="int64", tape="NoTape", rank=2)
_ruled("unique", searching)
_ruled("bincount", searching, takes="number", indices=("x",), rank=1)
_ruled("searchsorted", searching, takes="number", gives="int64", scalars=("values",))
_add("isin", gives="bool_")
_ruled("multinomial", searching, takes="float", gives="int64")
_add("bernoulli", takes="float", tape="NoTape")
_ruled("cdist cosine_similarity", searching, takes="float")
_ruled("meshgrid moveaxis mT diag diagonal unfold", arrays)
_ruled("repeat_interleave", arrays, indices=("repeats",))
_ruled("outer kron cross diff", arrays, takes="number")
_ruled("tensordot", arrays, takes="float")
_shared(arrays.spaced, "linspace logspace", gives="float32", rank=1)

_ruled("reshape flatten unflatten squeeze unsqueeze permute transpose T broadcast_to expect_shape tile")
_ruled("chunk split concat stack")
_shared(patterns.transformed, "rearrange")
_ruled("flip roll tril triu", keeps_shape=True)
_ruled("pad", scalars=("value",))
_ruled("gather take select", indices=("index",))
_shared(writes.scatter, "scatter", indices=("index",), scalars=("source",), keeps_shape=True)
_shared(writes.scatter, "scatter_add scatter_reduce", takes="number", indices=("index",), keeps_shape=True)
_ruled("index_add", writes, takes="number", indices=("index",), keeps_shape=True)
_shared(writes.write, "at.set", scalars=("value",), keeps_shape=True)
_shared(writes.write, "at.add", takes="number", scalars=("value",), keeps_shape=True)
_ruled("one_hot", indices=("x",), gives="float32")
_ruled("einsum", takes="float")
_ruled("glu", functional, takes="float")
_each_rank(windows.conv, "conv", takes="float")
_each_rank(windows.conv_transpose, "conv_transpose", takes="float")
_each_rank(pools.pool, "max_pool", takes="float")
_each_rank(pools.avg_pool, "avg_pool", takes="float")
_each_rank(pools.adaptive, "adaptive_max_pool adaptive_avg_pool", takes="float")
_ruled("grid_sample", windows, takes="float")
_ruled("pixel_shuffle pixel_unshuffle", windows)
_each_rank(windows.upsample, "upsample", takes="float")
_ruled("rfft irfft stft", signals, takes="float")
_ruled("lstsq qr svd eigh det slogdet", linalg, takes="float")
_shared(linalg.solve, "solve solve_triangular", takes="float")
_shared(linalg.square, "inv cholesky", takes="float", keeps_shape=True)
_ruled("hann_window", signals, gives="float32")

_add("to astype")
_add("parameter", takes="float", tape="Weight")
_add("trace", tape="Traced")
_add("detach zeros_like ones_like", tape="NoTape")
_add("full_like", tape="NoTape", scalars=("value",))
_add("rand_like randn_like", takes="float", tape="NoTape")
_add("on_tape_of", free=("other",))
_ruled("assign item")
_ruled("backward", takes="float")
OPS["backward_step"] = replace(OPS["backward"], label="backward_step")
OPS["__getitem__"] = Op("index")
OPS["__iter__"] = Op("iter", partial(_rules.leading, "iter"))

_shared(_rules.new_shape, "zeros ones rand randn", gives="float32")
_shared(_rules.new_shape, "full", gives="numbers", scalars=("value",))
_shared(_rules.new_shape, "randint", gives="int64")
_ruled("eye", gives="float32")
_ruled("randperm", gives="int64")
_ruled("arange", gives="numbers", scalars=("start", "stop", "step"), rank=1)

_ruled("mse_loss l1_loss huber_loss smooth_l1_loss kl_div", takes="float")
_ruled("binary_cross_entropy binary_cross_entropy_with_logits", takes="float")
_ruled("nll_loss", takes="float", indices=("target",))
_ruled("cross_entropy", takes="float", free=("target",))
_ruled("ctc_loss", losses, takes="float", indices=("targets", "input_lengths", "target_lengths"))
_ruled("triplet_margin_loss", losses, takes="float")
_ruled("cosine_embedding_loss", losses, takes="float", free=("target",))
_ruled("accuracy", takes="float", indices=("labels",), gives="float32", tape="NoTape")
_ruled("scaled_dot_product_attention", takes="float", masks=("mask",))
_ruled("rotary_embedding", takes="float", free=("positions", "frequencies"), keeps_shape=True)
