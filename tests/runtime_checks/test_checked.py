import asyncio
import inspect
import pickle
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, NewType, Optional, TypeVar

import numpy as np
import pytest

import typedtensor as tt
from tests.plugin.programs import ZOO
from typedtensor import DT, Add, Bs, Dev, Dim, Div, Mul, Shape, Sub, Tensor, Tp, nn
from typedtensor._devices import Reference

B = TypeVar("B", bound=int)
D = TypeVar("D", bound=int)
S = TypeVar("S", bound=tuple[Any, ...])
Half = TypeVar("Half", tt.float16, tt.bfloat16)
Rows = NewType("Rows", int)
One, Two = Literal[1], Literal[2]
Vector = Tensor[Shape[D]]


def ones(*shape, **options):
    return tt.ones(shape, **options)


def taking(*annotations):
    """A checked function of parameters a, b and c with those annotations."""

    def f(a, b=None, c=None):
        return "ran"

    f.__annotations__ = dict(zip("abc", annotations, strict=False))
    return tt.checked(f)


@pytest.mark.parametrize(
    ("declared", "right", "wrong", "words"),
    [
        ([Shape[Two, Any, int]], [(2, 3, 4)], [(3, 3, 4)], "(2, ?, ?), got (3, 3, 4): the dims 2 and 3 differ"),
        ([Shape[()]], [()], [(1,)], "(), got (1,): the numbers of dims differ"),
        ([Shape[D, D]], [(3, 3)], [(3, 1)], "(3, 3), got (3, 1)"),
        ([Shape[Rows, D], Shape[Rows]], [(2, 3), (2,)], [(2, 3), (3,)], "(2,), got (3,)"),
        ([Shape[*Bs, D], Shape[*Bs]], [(3,), ()], [(2, 5, 3), (2, 1)], "(2, 1) is not (2, 5)"),
        ([Shape[B, *Bs, D]], [(1, 2)], [(1,)], "(B, ..., D), got (1,): the numbers of dims differ"),
        ([Shape[*tuple[int, ...], Two]], [(5, 4, 2)], [(2, 4)], "(..., 2), got (2, 4)"),
        ([S, S], [(2, 3), (2, 3)], [(2, 3), (3,)], "(3,) is not (2, 3)"),
        ([Shape[Add[B, D]], Shape[B, D]], [(5,), (2, 3)], [(6,), (2, 3)], "the dims 5 and 6 differ"),
        ([Shape[Sub[D, One]], Shape[Mul[D, Two]]], [(2,), (6,)], [(2,), (4,)], "the dims 6 and 4 differ"),
        ([Shape[Mul[Two, D]]], [(0,)], [(7,)], "7 is not a multiple of 2"),
        ([Shape[Add[D, Two]]], [(2,)], [(1,)], "D+2 cannot be 1"),
        ([Shape[Div[D, B]], Shape[B, D]], [(3,), (2, 7)], [(4,), (2, 7)], "the dims 3 and 4 differ"),
        ([Shape[Mul[B, D]], Shape[Mul[D, B]]], [(6,), (6,)], [(6,), (8,)], "the dims 6 and 8 differ"),
        ([Shape[Mul[B, D], Add[B, One], D]], [(6, 3, 3)], [(9, 3, 3)], "the dims 4 and 3 differ"),
    ],
)
def test_shapes(declared, right, wrong, words):
    f = taking(*(Tensor[shape] for shape in declared))
    assert f(*map(tt.ones, right)) == "ran"
    with pytest.raises(tt.ShapeError) as caught:
        f(*map(tt.ones, wrong))
    assert words in str(caught.value)


def test_sizes_as_values():
    f = taking(Dim[D], Tensor[Shape[D, Rows]], Rows)
    f(np.int64(2), ones(2, 3), 3)
    with pytest.raises(tt.ShapeError, match='argument "b": expected shape'):
        f(4, ones(2, 3), 3)
    with pytest.raises(tt.ShapeError, match='argument "c": expected the size 3, got 4'):
        f(2, ones(2, 3), 4)
    with pytest.raises(TypeError, match="expected an int, got float"):
        f(2.0, ones(2, 3), 3)


def test_dtypes():
    half, ints = ones(2, dtype=tt.float16), ones(2, dtype=tt.int64)
    for annotation in (Vector, Tensor[Any, DT]):
        taking(annotation, annotation)(half, half)
        with pytest.raises(tt.DTypeError, match="the dtypes float16 and float32 differ"):
            taking(annotation, annotation)(half, ones(2))
    for annotation in (Tensor, Tensor[Shape[D], Any], Tensor[Shape[D], tt.DType]):
        taking(annotation, annotation)(half, ints)
    for annotation in (Tensor[Any, Half], Tensor[Any, tt.float16 | tt.bfloat16]):
        taking(annotation)(half)
        with pytest.raises(tt.DTypeError, match=r"float16 \| bfloat16 and int64 differ"):
            taking(annotation)(ints)
    with pytest.raises(tt.DTypeError, match="an omitted dtype is a float, not int64"):
        taking(Vector)(ints)
    with pytest.raises(tt.DTypeError, match="needs a bool_ tensor, not int64"):
        taking(Tensor[Any, tt.bool_])(ints)
    with pytest.raises(tt.DTypeError, match="float64 and float16 differ"):
        taking(type[DT], Tensor[Any, DT])(tt.float64, half)


def test_devices():
    here, there = ones(2), ones(2, device=Reference())
    taking(Tensor[Any, Any, tt.Device], Tensor[Any, Any, Any])(here, there)
    for first, value in [(Vector, here), (Tensor[Any, DT, Dev], here), (Dev, tt.Cpu())]:
        f = taking(first, Vector if first is Vector else Tensor[Any, DT, Dev])
        f(value, here)
        with pytest.raises(tt.DeviceError, match="the devices Cpu and Reference differ"):
            f(value, there)
    with pytest.raises(tt.DeviceError, match="the devices Cuda and Cpu differ"):
        taking(Tensor[Any, Any, tt.Cuda])(here)


def test_tapes():
    taking(Vector, Vector, Tensor[Any, Any, Any, tt.Weight])(ones(2), ones(2).trace(), nn.parameter(ones(2)))
    with pytest.raises(tt.TapeError, match=r"expected the tape Traced, got NoTape. Call .trace\(\)"):
        taking(Tensor[Any, Any, Any, tt.Traced])(ones(2))

    @tt.checked
    def starts(x: Vector[D]) -> Vector[D]:
        return x.trace()

    @tt.checked
    def cuts(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
        return x.detach()

    starts(ones(2).trace())
    cuts(ones(2))
    with pytest.raises(tt.TapeError, match="starts, return: the result is Traced"):
        starts(ones(2))
    with pytest.raises(tt.TapeError, match="cuts, return: expected the tape Traced, got NoTape"):
        cuts(ones(2).trace())


@pytest.mark.parametrize(
    ("annotation", "hold"),
    [
        (tuple[int, Vector[D]], lambda x: (1, x)),
        (tuple[Vector[D], ...], lambda x: (ones(2), x)),
        (list[Vector[D]], lambda x: [ones(2), x]),
        (Sequence[tuple[Vector[D], str]], lambda x: ((x, ""),)),
        (Mapping[str, Vector[D]], lambda x: {"key": x}),
        (Optional[Vector[D]], lambda x: x),  # noqa: UP045 - the older spelling
        (float | list[Vector[D]] | None, lambda x: [x]),
        (Tensor[Shape[D, D]] | Vector[D], lambda x: x),
        (Annotated[Vector[D], "note"], lambda x: x),
        ("Tensor[Shape[D]] | None", lambda x: x),
        (list["Vector[D]"], lambda x: [x]),
    ],
)
def test_tensors_inside_other_things(annotation, hold):
    f = taking(Dim[D], annotation)
    f(2, hold(ones(2)))
    with pytest.raises(tt.ShapeError, match="the dims 2 and 3 differ"):
        f(2, hold(ones(3)))
    with pytest.raises(TypeError, match="expected a tensor, got ndarray"):
        f(2, hold(np.ones(2)))


def test_what_is_not_a_tensor_is_left_alone():
    stream = iter([ones(1), ones(2)])
    taking(Vector | None, Iterable[Vector], "NotImportedHere")(None, stream, 1)
    assert len(list(stream)) == 2
    taking(int, list[str], Vector | float)("one", 2, 3)
    with pytest.raises(TypeError, match="expected a tuple of 2, got one of 1"):
        taking(tuple[Vector, Vector])((ones(2),))
    with pytest.raises(TypeError, match=r"cannot be read at run time: name 'Missing'"):
        taking("Tensor[Shape[Missing]]")(ones(2))


def test_results_and_every_kind_of_parameter():
    Local = TypeVar("Local", bound=int)

    @tt.checked
    def total(*xs: "Tensor[Shape[Local]]", size: "Dim[Local]" = 2, **more: "Vector[Local]") -> "Vector[Local]":
        """Adds."""
        return tt.concat([*xs, *more.values()])

    assert total(ones(2)).shape == total(extra=ones(2)).shape == (2,)
    assert (total.__name__, total.__doc__) == ("total", "Adds.")
    assert list(inspect.signature(total).parameters) == ["xs", "size", "more"]
    with pytest.raises(tt.ShapeError, match='argument "size": expected the size 3, got 2'):
        total(ones(3))
    with pytest.raises(tt.ShapeError, match='argument "more"'):
        total(ones(2), extra=ones(3))
    with pytest.raises(tt.ShapeError, match=r"total, return: expected shape \(2,\), got \(4,\)"):
        total(ones(2), ones(2))


def test_coroutines():
    @tt.checked
    async def shorter(x: Vector[D]) -> Vector[D]:
        return x[1:]

    with pytest.raises(tt.ShapeError, match="shorter, return"):
        asyncio.run(shorter(ones(2)))


class Scale(nn.Module[DT, Dev], Generic[D, DT, Dev]):
    @tt.checked
    def __init__(self, width: Dim[D]) -> None:
        self.factor = nn.parameter(tt.ones((width,)))

    @tt.checked
    def __call__(self, x: Tensor[Shape[*Bs, D]]) -> Tensor[Shape[*Bs, D]]:
        return x

    @tt.checked
    def like(self, other: "Scale[D]") -> None:
        pass

    @tt.checked
    @staticmethod
    def square(x: Tensor[Shape[B, B]]) -> None:
        pass


class Plain(nn.Module):
    def __init__(self):
        self.factor = nn.parameter(tt.ones((2,)))

    @tt.checked
    def __call__(self, x: Vector[D], y: Vector[D]) -> None:
        pass


def test_a_method_knows_its_modules_sizes_dtype_and_device():
    model = pickle.loads(pickle.dumps(Scale(3).astype(tt.float64)))
    model(ones(2, 3, dtype=tt.float64))
    model.like(Scale(3))
    Scale.square(ones(2, 2))
    assert list(model.state_dict()) == ["factor"]
    with pytest.raises(tt.ShapeError, match=r'Scale, argument "x": expected shape \(..., 3\), got \(2, 1\)'):
        model(ones(2, 1, dtype=tt.float64))
    with pytest.raises(tt.DTypeError, match="float64 and float32 differ"):
        model(ones(2, 3))
    with pytest.raises(tt.DeviceError):
        Scale(3).to(Reference())(ones(3))
    with pytest.raises(tt.ShapeError, match="expected the size 3, got 4"):
        model.like(Scale(4))
    with pytest.raises(tt.ShapeError):
        model.square(ones(2, 3))


def test_a_plain_module_has_only_its_shapes_checked():
    Plain()(ones(5, dtype=tt.int64), ones(5, device=Reference()))
    with pytest.raises(tt.ShapeError):
        Plain()(ones(5), ones(4))


@dataclass(frozen=True)
class Config(Generic[D]):
    width: Dim[D]


def test_layers_and_dataclasses_give_their_dims():
    f = taking(Config[D], nn.Linear[D, B], Vector[B])
    f(Config(3), nn.Linear(3, 4), ones(4))
    with pytest.raises(tt.ShapeError, match='argument "b": expected the size 5, got 3'):
        f(Config(5), nn.Linear(3, 4), ones(4))
    with pytest.raises(tt.ShapeError, match='argument "c"'):
        f(Config(3), nn.Linear(3, 4), ones(3))


def test_misuse():
    with pytest.raises(TypeError, match="decorate __init__ and __call__"):
        tt.checked(Config)
    with pytest.raises(TypeError, match="missing a required argument: 'a'"):
        taking(Vector)()


NEW_SYNTAX = """
from typedtensor import *

type Pair[N: int, *Rest] = tuple[Tensor[Shape[*Rest, N]], Tensor[Shape[N]]]
type Tree[N: int] = Tensor[Shape[N]] | list[Tree[N]]

class Layer[N: int]:
    @checked
    def __init__(self, size: Dim[N]) -> None: ...
    @checked
    def __call__[B: int](self, pair: Pair[N, B, B], tree: Tree[B]) -> None: ...
"""


@pytest.mark.skipif(sys.version_info < (3, 12), reason="type parameters in brackets came with Python 3.12")
@pytest.mark.parametrize("first_line", ["", "from __future__ import annotations"])
def test_type_parameters_in_brackets(first_line):
    scope = {"__name__": __name__}
    exec(first_line + NEW_SYNTAX, scope)
    layer = scope["Layer"](3)
    layer((ones(2, 2, 3), ones(3)), [[ones(2)], ones(2)])
    with pytest.raises(tt.ShapeError, match="the dims 3 and 4 differ"):
        layer((ones(2, 2, 4), ones(4)), [])
    with pytest.raises(tt.ShapeError, match='argument "tree", item 0, item 0'):
        layer((ones(2, 2, 3), ones(3)), [[ones(3)]])


@pytest.mark.parametrize("path", ZOO, ids=lambda path: path.stem)
def test_the_zoo_trains_with_every_function_checked(path):
    lines = []
    for line in path.read_text().splitlines():
        if line.lstrip().startswith("def "):
            lines.append(line[: line.index("def ")] + "@tt.checked")
        lines.append(line)
    scope = {"__name__": __name__}
    exec("\n".join(lines), scope)
    assert len(scope["train"](1)) == 1
