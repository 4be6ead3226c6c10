import pickle
import typing

import pytest

import typedtensor as tt
from typedtensor import Bool, Float, Int, Tensor, nn


class Expand(nn.Module):
    @tt.checked
    def __init__(self, width: int, times: int) -> None:
        self.times = times

    @tt.checked
    def __call__(self, x: Float[Tensor, "*batch width"], copies: int = 2) -> "Float[Tensor, '*batch times*width']":
        return x.tile((copies,))


@tt.checked
def pick(
    rows: list[Float[Tensor, "n _"]], ids: Int[Tensor, "count"], count: int, mask: Bool[Tensor, "#n"] | None = None
) -> tuple[Float[Tensor, "count ..."], int]:
    return rows[0][ids], count


def test_a_name_is_an_argument_of_the_constructor_or_an_attribute():
    layer = pickle.loads(pickle.dumps(Expand(3, 2)))
    assert layer(tt.ones((5, 4, 3))).shape == (5, 4, 6)
    with pytest.raises(tt.ShapeError, match=r'argument "x": expected shape \(\.\.\., 3\), got \(5, 4\)'):
        layer(tt.ones((5, 4)))
    with pytest.raises(tt.ShapeError, match=r"return: expected shape \(\.\.\., 6\), got \(9,\)"):
        layer(tt.ones((3,)), 3)


def test_a_name_is_an_int_argument_or_else_has_one_size():
    rows, ids = [tt.ones((4, 2)), tt.ones((4, 3), dtype=tt.float16)], tt.arange(3, dtype=tt.int32)
    assert pick(rows, ids, 3, tt.ones((1,), dtype=tt.bool_))[0].shape == (3, 2)
    with pytest.raises(tt.ShapeError, match=r'argument "ids".* the dims 2 and 3 differ'):
        pick(rows, ids, 2)
    with pytest.raises(tt.ShapeError, match=r"item 2.* the dims 4 and 5 differ"):
        pick([*rows, tt.ones((5, 2))], ids, 3)


def test_the_kind_of_dtype_is_checked():
    with pytest.raises(tt.DTypeError, match="expected an integer tensor, got float32"):
        pick([], tt.ones((3,)), 3)
    with pytest.raises(tt.DTypeError, match="expected a bool_ tensor, got int64"):
        pick([], tt.arange(3), 3, tt.arange(3))


def test_to_other_tools_it_is_a_tensor():
    assert typing.get_type_hints(pick)["ids"] is Tensor


def test_a_bad_annotation_is_refused():
    with pytest.raises(TypeError, match="takes a class and a shape"):
        Float["batch"]

    @tt.checked
    def unread(x: Float[Tensor, "*a *b"]) -> None: ...

    with pytest.raises(tt.ShapeError, match="more than one run of dims"):
        unread(tt.ones((2,)))
