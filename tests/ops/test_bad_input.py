"""Bad input gives an error that names the cause."""

import inspect

import numpy as np
import pytest

import typedtensor as tt
from typedtensor._devices import Reference


def floats():
    return tt.ones((2, 3))


def ints():
    return tt.ones((2, 3), dtype=tt.int64)


MISTAKES = [
    (lambda: floats().gather(1, ints()), TypeError, "gather: the index tensor comes first and the axis last"),
    (lambda: floats().scatter_add(0, ints(), floats()), TypeError, "scatter_add: the index tensor comes first"),
    (lambda: floats().scatter_add(ints()[:, 0], floats(), 0), tt.ShapeError, "To add whole slices"),
    (lambda: floats().scatter_add(ints()[:, :1], floats(), 0), tt.ShapeError, r"broadcast_to\(source.shape\)"),
    (lambda: floats().elu(floats().min()), TypeError, r"elu: expected a number, got a tensor. Read it with .item"),
    (lambda: floats() @ [floats()], TypeError, "a list of tensors. Join them with tt.stack"),
    (lambda: floats().trace() + tt.nn.Linear(2, 3)(tt.ones((1, 2))), tt.TapeError, r"at fault has the shape \(1, 3\)"),
    (lambda: floats() + tt.ones((2,)), tt.ShapeError, r"\+: \(2, 3\) and \(2,?\) do not broadcast"),
    (lambda: floats() @ floats(), tt.ShapeError, "inner dims 3 and 2 differ.*transpose"),
    (lambda: floats().reshape(4, -1), tt.ShapeError, "6 elements"),
    (lambda: floats().expect_shape(2, 4), tt.ShapeError, r"expected shape \(2, 4\), got \(2, 3\)"),
    (lambda: floats()[2], IndexError, "2 is out of range for axis 0"),
    (lambda: floats()[0, 0, 0], tt.ShapeError, "too many"),
    (lambda: floats().item(), tt.ShapeError, "not a single element"),
    (lambda: tt.zeros((0,)).max(), tt.ShapeError, "no elements"),
    (lambda: floats() * ints(), tt.DTypeError, "float32 and int64 differ"),
    (lambda: ints() * 0.5, tt.DTypeError, "Python float cannot meet a tensor of int64"),
    (lambda: ints() / 2, tt.DTypeError, "needs a float tensor, not int64"),
    (lambda: ints().exp(), tt.DTypeError, "exp: needs a float tensor"),
    (lambda: (ints() > 0).mean(), tt.DTypeError, r"not bool_.*astype"),
    (lambda: (ints() > 0) + 1, tt.DTypeError, "needs numbers"),
    (lambda: ints() ** -1, ValueError, "cannot be raised to -1"),
    (lambda: ints().astype(tt.uint8) + 256, tt.DTypeError, "256 does not fit in uint8"),
    (lambda: floats().take(floats(), 0), tt.DTypeError, "needs integer indices"),
    (lambda: floats().masked_fill(floats(), 0), tt.DTypeError, "needs a bool_ tensor"),
    (lambda: floats().astype(np.float32), tt.DTypeError, "is not a dtype"),
    (lambda: floats() + floats().to(Reference()), tt.DeviceError, "Cpu and Reference differ"),
    (lambda: floats().to("cuda"), tt.DeviceError, r"not a device.*tt\.device"),
    (lambda: floats().to(tt.float16), tt.DeviceError, "astype"),
    (lambda: tt.device("tpu"), tt.DeviceError, "no device called 'tpu'"),
    (lambda: tt.tensor([[1], [2, 3]]), tt.ShapeError, "differ in length"),
    (lambda: tt.tensor(["a"]), tt.DTypeError, "real numbers"),
    (lambda: tt.tensor([2**63]), tt.DTypeError, "does not fit"),
    (lambda: tt.tensor([-1], dtype=tt.uint8), tt.DTypeError, "-1 does not fit"),
    (lambda: tt.tensor(np.zeros(1, np.int16)), tt.DTypeError, "int16.*dtype="),
    (lambda: tt.tensor([floats().trace()]), TypeError, r"tt\.stack"),
    (lambda: tt.tensor([[1.0], [tt.tensor(1.0).trace()]]), TypeError, r"tt\.stack"),
    (lambda: tt.zeros((2, -1)), tt.ShapeError, "at least 0"),
    (lambda: tt.zeros((2.0,)), tt.ShapeError, "must be an int"),
    (lambda: tt.zeros((1,) * 17), tt.ShapeError, "at most 16"),
    (lambda: tt.zeros((2**31, 2**31)), tt.ShapeError, "too large"),
    (
        lambda: tt.ones(()).broadcast_to((2**40, 1)) + tt.ones(()).broadcast_to((1, 2**40)),
        MemoryError,
        "cannot allocate",
    ),
    (lambda: tt.full((1,), 0.5, dtype=tt.int32), tt.DTypeError, "not a whole number"),
    (lambda: tt.randint(3, 3, (1,)), ValueError, "must be above low"),
    (lambda: floats().clip(1, 0), ValueError, "above high"),
    (lambda: floats().sum(0, 1), TypeError, "keepdims must be True or False"),
]


@pytest.mark.parametrize(("mistake", "error", "words"), MISTAKES, ids=[words for _, _, words in MISTAKES])
def test_mistakes(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()


def test_an_allocation_far_beyond_memory_leaves_the_device_working(device):
    with pytest.raises(MemoryError):
        tt.zeros((2**25, 2**25), device=device)
    assert tt.ones((2,), device=device).sum().item() == 2


@pytest.mark.slow
def test_sizes_past_32_bits():
    n = 2**32 + 10
    x = tt.ones((1,), dtype=tt.uint8).pad((n - 1, 0))
    assert (x.size, x.sum().item(), x.argmax().item()) == (n, 1, n - 1)
    assert x.take(tt.tensor([n - 1, 9]), 0).tolist() == [1, 0]


WRONG = [None, "text", 2.5, -7, 2**70, float("nan"), [None], (1, "a"), object(), np.ones(2), {}, True]
GOOD = {
    "other": 2,
    "mask": lambda x: x > 0,
    "index": lambda x: x.astype(tt.int64) * 0,
    "source": lambda x: x,
    "weight": lambda x: x,
    "slope": lambda x: x,
    "value": 1,
    "axis": 0,
    "p": 0.5,
    "k": 1,
    "n": 1,
    "grid": lambda x: x,
    "factor": 1,
    "n_fft": 4,
    "size": 1,
    "sizes": (2,),
    "a": 0,
    "b": 1,
    "shape": (2, 2, 2, 2),
    "widths": 1,
    "shift": 1,
    "reps": 1,
    "classes": 2,
    "dtype": tt.float64,
    "device": Reference(),
    "data": [1.0],
    "start": 0,
    "low": 0,
    "high": 2,
    "spec": "...",
    "pattern": "... -> ...",
    "stop": 1,
    "step": 1,
    "q": 0.5,
    "values": lambda x: x,
    "repeats": 2,
    "destination": 0,
    "reduce": "mean",
    "tensors": lambda x: [x],
    "x": lambda x: x,
    "seed": 0,
    "array": np.ones(1),
}
FUNCTIONS = {name: op for name, op in vars(tt.Tensor).items() if inspect.isfunction(op) and name[0] != "_"}
FUNCTIONS |= {
    name: op for name in tt.__all__ if getattr(op := getattr(tt, name), "__module__", "").startswith("typedtensor._ops")
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_any_wrong_argument_gives_a_result_or_one_of_our_errors(name):
    function, x = FUNCTIONS[name], tt.ones((2, 2, 2, 2))
    parameters = [
        p for p in inspect.signature(function).parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    good = {p.name: GOOD[p.name] for p in parameters if p.default is p.empty}
    good = {key: value(x) if inspect.isfunction(value) else value for key, value in good.items()}
    unclear = []
    for parameter in parameters[name in vars(tt.Tensor) :]:
        for wrong in WRONG:
            given = good | {parameter.name: wrong}
            try:
                function(*[given.pop(p.name) for p in parameters if p.kind is p.POSITIONAL_ONLY], **given)
            except Exception as error:
                # Ours begin with the op's name. Any other comes from deep inside, and tells the user nothing.
                if not str(error).startswith(f"{name}: "):
                    unclear.append(f"{parameter.name}={wrong!r}: {error!r}")
    assert not unclear
