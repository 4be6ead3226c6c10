"""The names of an exported function's inputs and outputs, and which of the inputs' dims are dynamic."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from typedtensor import _rules
from typedtensor._core.tensor import is_tensor
from typedtensor._errors import ShapeError
from typedtensor._kernels.buffer import Dims
from typedtensor._onnx import terms
from typedtensor._onnx.annotations import declared_shapes, parse
from typedtensor._onnx.terms import Term
from typedtensor._rules import dims
from typedtensor._rules.solver import ANY_DIMS, Rest, Shape, align
from typedtensor._tensor import AnyTensor
from typedtensor._transforms.trees import map_tensors, opened

NamedBy = Literal["argument", "annotation", "guess"]


class Input(NamedTuple):
    name: str
    example: AnyTensor
    dims: tuple[Term | None, ...]  # None where the size is fixed


def named_tensors(name: str, value: object) -> Iterator[tuple[str, AnyTensor]]:
    """In the order of `map_tensors`."""
    if is_tensor(value):
        yield name, value
    elif (container := opened(value)) is not None:
        keys = getattr(value, "_fields", None) or container.label[1]  # type: ignore[index]  # names, or a length
        for key, item in zip(range(keys) if isinstance(keys, int) else keys, container.items, strict=True):
            yield from named_tensors(f"{name}.{key}" if name else str(key), item)


def named_outputs(result: object) -> list[tuple[str, AnyTensor]]:
    """Fields and keys name themselves."""
    has_names = isinstance(result, Mapping) or hasattr(result, "_fields") or hasattr(result, "__dataclass_fields__")
    return list(named_tensors("" if has_names else "output", result))


class Signature:
    def __init__(self, function: Callable[..., object], inputs: object, given: str | Sequence[str] | None) -> None:
        self.function = function
        args, kwargs = (
            ((), inputs) if isinstance(inputs, dict) else (inputs if type(inputs) is tuple else (inputs,), {})
        )
        try:
            bound = inspect.signature(function).bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(
                f"export_onnx: the inputs do not fit the function: {error}. Give one argument as it is, several as a"
                " tuple, or keywords as a dict."
            ) from None
        self._bound = bound
        tensors = [each for name, value in bound.arguments.items() for each in named_tensors(name, value)]
        if not tensors:
            raise TypeError("export_onnx: the inputs hold no tensor. Convert an array with tt.tensor(...).")
        # Each becomes a tensor of its own, since one may be given for two arguments whose annotations differ.
        self._bound = bound = self._with(iter([type(x)(x._data, x._device, x._state) for _, x in tensors]))
        tensors = [each for name, value in bound.arguments.items() for each in named_tensors(name, value)]
        self.example: dict[str, int] = {}  # the size of each named dim
        self.named_by: dict[str, NamedBy] = {}
        named_by: NamedBy = "annotation" if given is None else "argument"
        if given is None:
            declared = declared_shapes(function, bound.arguments)
            found = [_spelled_out(declared.get(id(x), (ANY_DIMS,)), x.shape, need_a_name=True) for _, x in tensors]
        else:
            texts = _one_for_each(given, [name for name, _ in tensors])
            found = [_given(*each, text) for each, text in zip(tensors, texts, strict=True)]
        for shape, (_, x) in zip(found, tensors, strict=True):
            for term, size in zip(shape or (), x.shape, strict=False):
                if term is not None and term == dims.symbol(repr(term)):
                    self._name(repr(term), size, named_by)
        self.inputs = [
            self._guessed(name, x) if shape is None else self._declared(name, x, shape, named_by)
            for shape, (name, x) in zip(found, tensors, strict=True)
        ]

    def _name(self, name: str, size: int, named_by: NamedBy) -> Term:
        self.example.setdefault(name, size)
        self.named_by.setdefault(name, named_by)
        return dims.symbol(name)

    def _guessed(self, name: str, x: AnyTensor) -> Input:
        """Each input has a batch of its own, until the function shows that they are one."""
        label = f"{name}.batch" if "batch" in self.example else "batch"
        return Input(name, x, (self._name(label, x.shape[0], "guess"), *[None] * (x.ndim - 1)) if x.ndim else ())

    def _declared(self, name: str, x: AnyTensor, shape: list[Term | None], named_by: NamedBy) -> Input:
        for axis, (term, size) in enumerate(zip(shape, x.shape, strict=True)):
            is_known = term is not None and dims.is_whole(term) and terms.names_in(term) <= self.example.keys()
            wanted = terms.evaluate(term, self.example) if is_known else None
            if is_known and wanted != size and named_by == "argument":
                raise ShapeError(f"export_onnx: {term} is {wanted} in one place and {size} in the input {name}")
            if term is not None and wanted != size:  # as for 2*half, where half stands nowhere by itself
                shape[axis] = self._name(f"{name}.{axis}", size, named_by)
        return Input(name, x, tuple(shape))

    def _with(self, tensors: Iterator[AnyTensor]) -> inspect.BoundArguments:
        arguments = map_tensors(lambda _: next(tensors), dict(self._bound.arguments))
        return inspect.BoundArguments(self._bound.signature, arguments)

    def call(self, tensors: Sequence[AnyTensor]) -> object:
        bound = self._with(iter(tensors))
        return self.function(*bound.args, **bound.kwargs)


def _given(name: str, x: AnyTensor, text: str) -> list[Term | None]:
    declared = parse(text)
    shape, pairs = _spelled_out(declared, x.shape), zip(declared, align(declared, x.shape) or (), strict=False)
    if shape is None or any(isinstance(wanted, int) and wanted != size for wanted, size in pairs):
        raise ShapeError(
            f'export_onnx: the dims "{text}" do not fit the input {name}, which is {_rules.show(x.shape)}. Name each'
            ' dynamic dim, and write _ for a fixed one or ... for several, as in "batch ...".'
        )
    return shape


def _one_for_each(given: object, names: list[str]) -> Sequence[str]:
    texts = [given] * len(names) if isinstance(given, str) else given
    if not isinstance(texts, list | tuple) or len(texts) != len(names) or not all(isinstance(t, str) for t in texts):
        raise TypeError(
            f'export_onnx: dims is one string such as "batch time", or a list with one for each of {", ".join(names)};'
            f" not {given!r}"
        )
    return texts


def _spelled_out(declared: Shape, shape: Dims, need_a_name: bool = False) -> list[Term | None] | None:
    """A term for each dynamic axis, in symbols that go by their names alone. None if it says nothing of this shape."""
    aligned = align(declared, shape)
    if aligned is None or (need_a_name and declared == (ANY_DIMS,)):
        return None
    spelled: list[Term | None] = []
    for wanted, found in zip(declared, aligned, strict=True):
        if not isinstance(wanted, Rest):
            plain = {each: dims.symbol(each.name) for each in dims.symbols_in(wanted)}
            spelled.append(dims.substitute(wanted, plain) if plain else None)
        elif wanted == ANY_DIMS:
            spelled += [None] * len(found)
        else:
            stem = "batch" if wanted.name == "Bs" else wanted.name
            spelled += [dims.symbol(f"{stem}_{axis}" if axis else stem) for axis in range(len(found))]
    return spelled
