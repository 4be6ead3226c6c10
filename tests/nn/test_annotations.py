"""Python evaluates annotations, so what mypy lets a module's type omit must be optional at run time too."""

from typing import Any, Generic, Literal, TypeVar, get_args

import pytest

import typedtensor as tt
from typedtensor import DT, Dev, nn

In = TypeVar("In", bound=int)
Out = TypeVar("Out", bound=int)


class Mlp(nn.Module[DT, Dev], Generic[In, Out, DT, Dev]):
    pass


def test_the_dtype_and_the_device_may_be_omitted():
    assert get_args(Mlp[In, Literal[10]]) == (In, Literal[10], Any, Any)
    assert get_args(Mlp[In, Out, tt.float16]) == (In, Out, tt.float16, Any)
    assert get_args(Mlp[In, Out, DT, tt.Cpu]) == (In, Out, DT, tt.Cpu)
    assert get_args(nn.Sequential[nn.ReLU]) == (nn.ReLU,)
    assert get_args(nn.Sequential[()]) == ()


def test_a_dim_may_not():
    with pytest.raises(TypeError, match="Too few"):
        Mlp[In]
