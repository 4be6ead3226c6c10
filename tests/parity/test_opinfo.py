"""PyTorch's own samples for each op that we have give PyTorch's values, or an error of a kind that the docs name.

`pytest -s` prints how many samples were refused, and why.
"""

import inspect
import re
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import typedtensor as tt
from tests.compare import as_tuple
from tests.parity import ports
from tests.parity.harness import torch, torch_dtype
from typedtensor._dtypes import DTYPES

PAGE = (Path(__file__).parents[2] / "docs" / "from-pytorch.md").read_text()
OURS = {torch_dtype(dtype): dtype for dtype in DTYPES}

# Each kind of refusal as the page names it, and what its errors say.
KINDS = {
    "a dtype that would be promoted": (
        r"needs (a float|numbers|a bool_|integer)|the dtypes \w+ and \w+ differ|Python float cannot|does not fit in"
        r"|not a whole number"
    ),
    "an axis of a scalar": r"A scalar has no axes",
    "a shape that is stretched or skipped to fit": (
        r"does not broadcast to the tensor's shape|summed over together but differ|must have as many dims as the"
        r"|axis \S+ is out of range for \(0,\)|needs a \.\.\. for the dims|squeeze: axis \d+ of .* not 1"
        r"|does not divide into \d+ equal parts|must have one shape"
    ),
    "an input with no batch axis": r"the input must be \(N, |expected shape \(N, ",
    "a size or an axis that is left out": (
        r"must be an int, not None|classes must be at least 1|or \d of them, not \(\d,\)"
    ),
    "a setting outside its usual range": (
        r"ddof must be|p must be above 0|a width must be at least 0|eps must be at least 0|arange: .* not (True|False)"
    ),
}

# Ours that PyTorch's table has no samples for, or only random ones.
UNSAMPLED = """rearrange expect_shape select hann_window dropout categorical multinomial bernoulli rand randn rand_like
randn_like randint randperm trace detach on_tape_of backward assign to parameter rotary_embedding accuracy
backward_step"""

NEUTRAL = {"dropout_p": 0.0, "threshold": 20}  # in the place of settings that make a result random, or cruder
COUNTS = Counter()


@cache
def table():
    from torch.testing._internal.common_methods_invocations import op_db

    return {op.full_name: op for op in op_db}


def converted(value):
    if isinstance(value, torch.Tensor):
        if value.dtype not in OURS:
            raise ports.Lacks("complex and sparse")
        return tt.tensor(value.detach().numpy())
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(converted, value))
    if isinstance(value, complex):
        raise ports.Lacks("complex and sparse")
    return OURS[value] if isinstance(value, torch.dtype) else value


def kind_of(error):
    if isinstance(error, ports.Lacks):
        return "an option that is not here" if str(error) in PAGE else None
    return next((kind for kind, words in KINDS.items() if re.search(words, str(error))), None)


def difference(found, expected):
    """What is wrong with one of our results, if anything."""
    if not isinstance(expected, torch.Tensor):
        return None if found == expected else f"{found} for {expected}"
    expected = torch.view_as_real(expected.resolve_conj()) if expected.is_complex() else expected
    if (found.shape, torch_dtype(found.dtype)) != (expected.shape, expected.dtype):
        return f"{found.shape} {found.dtype} for {tuple(expected.shape)} {expected.dtype}"
    ours, theirs = found.numpy(), (expected.float() if found.dtype.itemsize == 2 else expected).detach().numpy()
    scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0) if found.dtype.kind == "float" else 0
    is_close = np.isclose(ours, theirs, 1e-4 * (scale > 0), 2e-5 * scale, equal_nan=True) if scale else ours == theirs
    is_close = is_close | ((ours != ours) & (theirs != theirs))
    return None if is_close.all() else f"{ours[~is_close][:3]} for {theirs[~is_close][:3]}"


def outcome(op, sample):
    """The kind of the refusal, or "agreed". Anything else is an AssertionError."""
    sample.kwargs |= {name: value for name, value in NEUTRAL.items() if name in sample.kwargs}
    if op.name == "argsort" and not sample.args:
        sample.kwargs["stable"] = True
    expected = op(sample.input, *sample.args, **sample.kwargs)
    try:
        arguments = converted([sample.input, *sample.args])
        found = ports.PORTS[op.full_name](*arguments, **{name: converted(x) for name, x in sample.kwargs.items()})
    except Exception as error:
        assert kind_of(error), f"an error of no known kind: {error!r}"
        return kind_of(error)
    assert as_tuple(found) or not as_tuple(expected)
    for ours, theirs in zip(as_tuple(found), as_tuple(expected), strict=False):
        assert (wrong := difference(ours, theirs)) is None, wrong
    return "agreed"


@pytest.fixture(scope="module", autouse=True)
def _report():
    yield
    print(f"\n{len(ports.PORTS)} ops of {len(table())}, {COUNTS.total()} samples: {COUNTS.most_common()}")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ports.PORTS)
def test_samples(name):
    op, outcomes, faults = table()[name], Counter(), {}
    for dtype in (torch.float32, torch.int64, torch.bool):
        torch.manual_seed(0)
        for sample in op.sample_inputs("cpu", dtype) if op.supports_dtype(dtype, "cpu") else ():
            try:
                outcomes[outcome(op, sample)] += 1
            except AssertionError as error:
                faults.setdefault(re.sub(r"[-\d.]+", "", str(error))[:60], f"{error}\n{dtype} {sample.summary()}")
    COUNTS.update(outcomes)
    assert not faults, "\n".join(faults.values())
    assert outcomes["agreed"]


def test_the_page_names_each_kind_of_refusal():
    assert [kind for kind in [*KINDS, "an option that is not here"] if f"| {kind} |" not in PAGE] == []


def test_every_op_has_a_port():
    from typedtensor._rules.ops import OPS

    words = set(re.findall(r"\w+", inspect.getsource(ports))) | set(re.findall(r"\w+", " ".join(ports.PORTS)))
    words |= {f"upsample{rank}d" for rank in "123"}
    assert {name for name in OPS if not name.startswith("__") and name.split(".")[-1] not in words} <= {
        *UNSAMPLED.split()
    }
