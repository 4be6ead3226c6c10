"""What to write for a name that PyTorch has and we lack. The name stays missing: only its error says more."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from types import FunctionType
from typing import NoReturn, TypeVar, cast


def _table(advice: Mapping[str, str]) -> dict[str, str]:
    """Each key is one name or several."""
    return {name: text.format(name=name) for names, text in advice.items() for name in names.split()}


_NO_GRAD = "Nothing is recorded unless the input is traced, so leave it out."
_NO_ZERO_GRAD = "Gradients are values, so there is nothing to zero. optimizer.backward_step(loss) is a whole step."
_FILLED = "Write tt.zeros, tt.ones, tt.full or tt.tensor, with dtype=x.dtype and device=x.device."

FORWARD = "defines forward, but a call runs __call__. Rename forward to __call__."
SIZE = "size is the number of elements, and no method. Write x.shape, or x.shape[axis]."
IMMUTABLE = "tensors are immutable. Make a new one: x = x.at[index].set(value)."

TENSOR = _table(
    {
        "view view_as reshape_as": "Write x.reshape(...).",
        "contiguous clone": "Tensors are immutable and every op takes any layout, so leave it out.",
        "expand expand_as": "Write x.broadcast_to(shape).",
        "repeat": "Write x.tile(reps).",
        "float double half long int bool type type_as": "Write x.astype(dtype), with tt.float32, tt.int64 and so on.",
        "cpu cuda": "Write x.to(device), with tt.Cpu() or tt.Cuda(0). x.numpy() works on any device.",
        "clamp clamp_ clamp_min clamp_max": "Write x.clip(low, high).",
        "numel": "Write x.size.",
        "dim": "Write x.ndim.",
        "t": "Write x.T.",
        "pow": "Write x ** exponent.",
        "matmul mm bmm dot": "Write x @ y.",
        "add sub mul div neg eq ne lt le gt ge logical_and logical_or logical_not": "Write the operator, as in x != y.",
        "new_zeros new_ones new_full new_empty new_tensor": _FILLED,
        "narrow": "Write a slice, as in x[:, start : start + length].",
        "masked_select": "Write x[mask].",
        "amax amin values": "x.max(axis), x.min(axis) and x.sort(axis) give the values alone.",
        "indices": "Write x.argmax(axis), x.argmin(axis) or x.argsort(axis).",
        "index_select": "Write x.take(index, axis).",
        "index_put index_put_ index_copy index_fill": "Write x = x.at[index].set(value), or .add(value).",
        "scatter_ scatter_add_ index_add_ masked_fill_": "Tensors are immutable. Leave out the _, and keep the result.",
        "movedim": "Write x.moveaxis(source, destination).",
        "atan2 hypot logaddexp xlogy fmod lerp isclose allclose outer kron cross": "Write tt.{name}(x, ...).",
        "maximum minimum where": "Write tt.{name}(...).",
        "unbind": "Iterate over the tensor, or use x.chunk(n, axis).",
        "grad": "Gradients are values: write loss.backward()[x].",
        "requires_grad requires_grad_": "x.trace() asks for a gradient, and p.freeze() stops a parameter's.",
        "data copy_ add_ sub_ mul_ div_ fill_ zero_": "Only parameters and buffers change, with p.assign(value).",
        "normal_ uniform_": "Write nn.init.{name}(p).",
    }
)
MODULE = _table(
    {
        "training": "A traced input trains: ask self.trains_on(x).",
        "register_buffer": "Write self.name = nn.buffer(tensor).",
        "register_parameter add_module": "Assign it to an attribute.",
        "register_forward_hook": "model.with_hook(layer, hook) gives a copy that calls the hook.",
        "requires_grad_": "Write module.freeze() or module.unfreeze().",
        "zero_grad": _NO_ZERO_GRAD,
        "apply": "Loop over module.modules().",
        "cpu cuda": "Write model = model.to(device).",
        "half double": "Write model = model.astype(dtype).",
    }
)
OPTIMIZER = _table({"zero_grad": _NO_ZERO_GRAD, "param_groups": "Set optimizer.lr, and see optim.Group."})
PACKAGE = _table(
    {
        "cat": "Write tt.concat(tensors, axis).",
        "no_grad inference_mode": _NO_GRAD,
        "matmul mm bmm": "Write x @ y.",
        "bucketize": "Write boundaries.searchsorted(values).",
        "empty empty_like": "Write tt.zeros or tt.zeros_like.",
        "as_tensor": "Write tt.tensor(data).",
        "clamp": "Write x.clip(low, high).",
        "finfo": "To mask, write x.masked_fill(mask, -math.inf). The limits of a dtype are in np.finfo.",
        "arctan2": "Write tt.atan2(a, b).",
        "empty_cache": "Write device.empty_cache(), with tt.Cpu() or tt.Cuda(0).",
        "fft": "Write x.rfft(), x.irfft() or x.stft(n_fft).",
        "long": "Write tt.int64.",
        "float": "Write tt.float32.",
        "bool": "Write tt.bool_.",
    }
)
NN = _table(
    {
        "ModuleList ParameterList": "A module finds what a plain list holds.",
        "ModuleDict ParameterDict": "A module finds what a plain dict holds.",
        "Parameter": "Write nn.parameter(tensor).",
        "functional": "Losses are functions in nn, and the other ops are a tensor's methods.",
        "linear": "Write x @ weight.T + bias.",
        "embedding": "Write weight[ids].",
        "layer_norm rms_norm group_norm batch_norm instance_norm": "The norms are layers, such as nn.LayerNorm.",
        "utils": "Clip with grads.clip_norm(limit, parameters), and pad with tt.data.collate(samples, pad=0).",
        "interpolate": "Write x.upsample2d(scale, size, mode), or its 1d or 3d form.",
        "CrossEntropyLoss": "Losses are functions: write nn.cross_entropy(logits, target).",
        "CTCLoss": "Losses are functions: write nn.ctc_loss, which takes the batch first.",
        "TripletMarginLoss CosineEmbeddingLoss": "Write nn.triplet_margin_loss or nn.cosine_embedding_loss.",
        "NLLLoss MSELoss L1Loss HuberLoss SmoothL1Loss KLDivLoss BCELoss BCEWithLogitsLoss": (
            "Losses are functions, such as nn.mse_loss(prediction, target)."
        ),
        "TransformerEncoder TransformerDecoder": "Loop over a list of nn.{name}Layer.",
    }
)


# Each of PyTorch's keywords, with ours.
KEYWORDS = {
    "dim": "axis",
    "dims": "axis",
    "keepdim": "keepdims",
    "min": "low",
    "max": "high",
    "unbiased": "ddof",
    "correction": "ddof",
    "attn_mask": "mask",
    "is_causal": "causal",
}

F = TypeVar("F", bound=Callable[..., object])


def no_keyword(function: str, wrong: Sequence[str], own: Collection[str]) -> str:
    """The error for keywords that are not among a function's `own`."""
    advice = ", and ".join(f"{KEYWORDS[name]}= for {name}=" for name in wrong if KEYWORDS.get(name) in own)
    return f"{function}() got an unexpected keyword argument {wrong[0]!r}{advice and f'. Write {advice}.'}"


def no_attribute(owner: str, name: str, advice: str) -> str:
    return f"{owner} has no attribute {name!r}. {advice}"


def as_a_method(name: str) -> str:
    return f"It is a tensor's method: write x.{name}(...)."


def advising(function: F) -> F:
    """The same function, whose TypeError for a keyword of PyTorch's names ours."""
    code = function.__code__
    own = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    ours = {theirs for theirs, name in KEYWORDS.items() if name in own and theirs not in own}
    if not ours:
        return function

    @functools.wraps(function)
    def advised(*args: object, **keywords: object) -> object:
        if keywords and (wrong := [name for name in keywords if name in ours]):
            raise TypeError(no_keyword(function.__name__, wrong, own))
        return function(*args, **keywords)

    return cast(F, advised)  # it is called as the function is


def advise_on_keywords(members: dict[str, object], home: str, owner: str = "") -> None:
    """For a class's `locals()` or a package's `globals()`. The names say where pickle will find each function."""
    for name, member in list(members.items()):
        if isinstance(member, FunctionType) and not name.startswith("_") and (new := advising(member)) is not member:
            new.__module__, new.__qualname__ = home, f"{owner}.{name}".lstrip(".")
            members[name] = new


class Missing:
    """A `__getattr__` on the class would do as well, but would slow down every attribute that is there."""

    def __init__(self, name: str, advice: str) -> None:
        self.name, self.advice = name, advice

    def __get__(self, instance: object, owner: type) -> NoReturn:
        # With `name` given, Python adds no guess of its own at a similar name.
        raise AttributeError(no_attribute(owner.__name__, self.name, self.advice), name=self.name)


def advise(members: dict[str, object], table: Mapping[str, str]) -> None:
    """For a class's body, which passes its `locals()`. A subclass or an instance may still use these names."""
    for name, advice in table.items():
        assert name not in members, f"{name} exists, and needs no advice"
        members[name] = Missing(name, advice)
    members["__dir__"] = _dir


def _dir(self: object) -> list[str]:
    """So that completion offers only names that work."""
    found = {name: value for base in reversed(type(self).__mro__) for name, value in vars(base).items()}
    found |= getattr(self, "__dict__", {})
    return [name for name, value in found.items() if not isinstance(value, Missing)]


def module_getattr(module: str, table: Mapping[str, str], tensor: type) -> Callable[[str], NoReturn]:
    """A package's `__getattr__`. It also knows that `torch.exp(x)` and `F.relu(x)` are methods of `tensor`."""

    def missing(name: str) -> NoReturn:
        message = f"module {module!r} has no attribute {name!r}"
        if name in table:
            raise AttributeError(f"{message}. {table[name]}", name=name)
        if not name.startswith("_") and callable(getattr(tensor, name, None)):
            raise AttributeError(f"{message}. {as_a_method(name)}", name=name)
        raise AttributeError(message)

    return missing
